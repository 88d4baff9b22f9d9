"""Jobs with commands: their output and their ends."""

from base64 import b64decode

from support.server_process import eventually


def output_of(server, job, stream="stdout", token=None, **wanted):
    query = "&".join(f"{name}={value}" for name, value in wanted.items())
    path = f"/v1/jobs/{job['id']}/output{query and '?'}{query}"
    chunks = server.items(path, **({"token": token} if token else {}))
    return b"".join(b64decode(chunk["data"]) for chunk in chunks if chunk["stream"] == stream)


def ended(server, job):
    job = server.get(f"/v1/jobs/{job['id']}?wait=45s&until=finished")
    assert job["ended_at"], f"it is still {job['state']}"
    return job


def end_of(job):
    return job["state"], job["end_reason"]["code"], job["exit_code"]


def printed_pids(server, job, count=1, **wanted):
    """Waits for a job to print so many pids."""
    eventually(lambda: len(output_of(server, job, **wanted).split()) >= count)
    return [int(word) for word in output_of(server, job, **wanted).split()[:count]]


def cancel(server, job):
    return server.post(f"/v1/jobs/{job['id']}/cancel")
