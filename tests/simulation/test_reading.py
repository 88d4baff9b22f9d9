"""Traces as people save them, files that are no trace, and the public logs."""

import bz2
import codecs
import gzip
import re
from pathlib import Path
from random import Random

import pytest

from tenure.domain.errors import Invalid
from tenure.simulation.reading import read_trace
from tenure.simulation.run import simulate

PUBLIC = Path(__file__).parents[3] / "shared" / "data"

SWF_HEADER = "; MaxNodes: 2\n; MaxProcs: 8\n; UnixStartTime: 1000\n; Queue: 1 batch\n"
SWF_JOBS = """\
1 0 5 100 4 -1 -1 2 200 -1 1 7 3 -1 1 -1 -1 -1
2 10 -1 50 3 -1 -1 -1 -1 -1 1 -1 -1 -1 -1 -1 -1 -1
"""
SWF = SWF_HEADER + SWF_JOBS
SACCT = """\
JobID|JobName|User|Account|Partition|State|Submit|Start|End|Timelimit|NCPUS|ReqTRES|AllocTRES
7|train|1001|vision|9|COMPLETED|2024-03-01T09:00:00|2024-03-01T09:00:05|2024-03-01T10:00:05|1-00:00:00|8|cpu=8,node=1|billing=8,cpu=8,gres/gpu=2,mem=1.50G,node=1
8_[1,3]|sweep|1002|speech|9|CANCELLED by 5|2024-03-01T09:10:00|2024-03-01T09:10:00|2024-03-01T09:40:00|UNLIMITED|2|cpu=2,mem=4G,node=2|
"""  # noqa: E501


def contents(trace):
    return trace.cpus, trace.epoch, [job._replace(line=0) for job in trace.jobs], trace.skips


def causes(trace):
    return {cause: skipped.count for cause, skipped in trace.skips.items()}


def refusal(path, columns=None):
    with pytest.raises(Invalid) as refused:
        read_trace(path, columns)
    return refused.value.detail


def test_the_request_is_preferred_and_what_was_used_stands_in_for_it(save):
    trace = read_trace(save(SWF))
    assert (trace.cpus, trace.epoch) == (8, 1000)
    assert [(job.cpus, job.limit_seconds, job.project, job.user, job.queues) for job in trace.jobs] == [
        (2, 200, "3", "7", ("batch", "1")),
        (3, 50, "unknown", "unknown", ()),
    ]


def test_max_nodes_stands_in_for_max_procs(save):
    assert read_trace(save(SWF.replace("MaxProcs: 8", "MaxProcs: -1"))).cpus == 2


SAVINGS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "utf-16 in gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "ansi title": lambda text: f"Café cluster, 2024\n\n{text}".encode("cp1252"),
    "blank rows": lambda text: text.replace("\n", "\n\n,,,,\n \n"),
    "upper case": str.upper,
    "lower case": str.lower,
    "fenced": lambda text: f"```\n{text}```\n",
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("clean", [SWF, SACCT], ids=["swf", "sacct"])
@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_reads_the_same_however_it_was_saved(save, clean, saving):
    if saving == "upper case":
        clean = clean.replace("; Queue: 1 batch\n", "")
    assert contents(read_trace(save(SAVINGS[saving](clean), "saved"))) == contents(read_trace(save(clean)))


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", ", ", "    "])
def test_swf_fields_may_have_any_separator_and_a_row_of_headings(save, separator):
    headings = separator.join(["job", "submit", "wait", "run", "procs"])
    saved = f'"; MaxProcs: 8",,\n{SWF_HEADER}{headings}\n{SWF_JOBS.replace(" ", separator)}'
    assert contents(read_trace(save(saved, "saved"))) == contents(read_trace(save(SWF)))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("|", ","),
        lambda text: text.replace("|", ";"),
        lambda text: text.replace("|", "\t"),
        lambda text: text.replace("\n", "|\n"),
        lambda text: re.sub(r"[^|\n]+", r'"\g<0>"', text).replace("|", ","),
        lambda text: "".join("|".join(line.split("|")[::-1]) + "\n" for line in text.splitlines()),
        lambda text: text.replace("train", 'cat a | grep "b'),
        lambda text: text.replace("train", "two\nlines"),
        lambda text: re.sub(r"[^|\n]+", r'"\g<0>"', text).replace("|", ",").replace("train", "two\nlines"),
    ],
    ids=[
        "bare commas",
        "semicolons",
        "tabs",
        "trailing bar",
        "quoted",
        "reversed",
        "bar in name",
        "break",
        "quoted break",
    ],
)
def test_a_dump_reads_the_same_in_any_layout(save, change):
    assert contents(read_trace(save(change(SACCT), "saved"))) == contents(read_trace(save(SACCT)))


def test_a_dump_gives_sizes_limits_and_array_tasks(save):
    jobs = read_trace(save(SACCT)).jobs
    assert [(j.job_id, j.run_seconds, j.limit_seconds, j.cpus, j.memory_bytes, j.gpus) for j in jobs] == [
        ("7", 3600, 86_400, 8, 3 << 29, 2),
        ("8_1", 1800, None, 2, 4 << 30, 0),
        ("8_3", 1800, None, 2, 4 << 30, 0),
    ]
    assert (jobs[0].submit, jobs[0].project, jobs[0].queues) == (1_709_283_600, "vision", ("9",))


@pytest.mark.parametrize(
    ("column", "value", "field", "expected"),
    [
        ("ReqMem", "100Mc", "memory_bytes", 400 << 20),
        ("ReqMem", "3Gn", "memory_bytes", 6 << 30),
        ("ReqMem", "2048K", "memory_bytes", 2 << 20),
        ("ReqMem", "2147486648Mn", "memory_bytes", 12_000 << 20),
        ("AllocTRES", "gres/gpu:a100=2,gres/gpu=2,gres/gpumem=80G", "gpus", 2),
        ("AllocTRES", "gres/gpu:a100=2,gres/gpu:t4=1", "gpus", 3),
        ("ReqGRES", "gpu:v100:2", "gpus", 4),
        ("AllocGRES", "gpu:3", "gpus", 3),
        ("AllocCPUS", "1.50K", "cpus", 1536),
        ("Timelimit", "30:00", "limit_seconds", 1800),
        ("Timelimit", "2-12", "limit_seconds", 216_000),
        ("Timelimit", "Partition_Limit", "limit_seconds", 60),
        ("TimelimitRaw", "90", "limit_seconds", 5400),
        ("Account", "Deep Learning", "project", "deep_learning"),
    ],
)
def test_slurms_spellings_are_understood(save, column, value, field, expected):
    dump = f"JobID|Submit|ElapsedRaw|NCPUS|NNodes|{column}\n1|1700000000|60|4|2|{value}\n"
    assert getattr(read_trace(save(dump)).jobs[0], field) == expected


def test_rows_of_a_dump_that_cannot_run_are_counted_by_cause(save):
    header = "JobID|State|Submit|Start|Elapsed|NCPUS\n"
    ran = "1|FAILED|1000|1001|00:01:00|1\n"
    rest = """\
1.batch|FAILED|1001|1001|00:01:00|1
2_[1-9%2]|PENDING|1000|Unknown|00:00:00|1
3|CANCELLED by 5|1000|None|00:00:00|1
4|RUNNING|1000|1001|00:01:00|1
5|FAILED|1000|1001|00:00:00|1
6|FAILED|1000|1001|soon|1
7_[0-999999999]|FAILED|1000|1001|00:01:00|1
"""
    trace = read_trace(save(header + ran + rest + header + ran))
    assert [job.job_id for job in trace.jobs] == ["1"]
    assert causes(trace) == {
        "job_step": 1,
        "never_started": 2,
        "unfinished": 1,
        "no_run_time": 1,
        "unreadable": 2,
        "repeated": 1,
    }
    assert trace.skips["unreadable"].first_line == 8


def test_a_dump_with_no_header_needs_its_columns_named(save):
    header, _, rows = SACCT.partition("\n")
    path = save(rows, "bare")
    assert "line 1: This looks like an sacct dump with no header" in refusal(path)
    assert "lacks Submit" in refusal(path, "JobID,Elapsed,NCPUS")
    assert "line 1: There are 4 columns" in refusal(path, "JobID,Submit,Elapsed,NCPUS")
    assert contents(read_trace(path, header.replace("|", ","))) == contents(read_trace(save(SACCT)))


NO_TRACES = {
    "empty": (b"", "line 1: The file ends before any job"),
    "prose": (b"; notes\n\nDear all,\nthe cluster is down.\n", "line 3: 'Dear all,' is neither"),
    "short rows": (b"; MaxProcs: 4\n1 0 0 10 2 -1\n", "line 2: A job has 18 fields"),
    "mostly junk": (SWF.encode() + b"junk\n" * 5, "line 7: A job has 18 fields"),
    "binary": (bytes(range(1, 256)) * 9, "line 1: "),
    "too few columns": (b"JobID|State|Elapsed|NCPUS\n1|FAILED|00:01:00|1\n", "line 1: The dump lacks Submit"),
    "padded": (b"JobID   JobName  Partition\n------- -------- ---------\n", "--parsable2"),
    "ambiguous date": (b"JobID,Submit,Elapsed,NCPUS\n1,1/2/2024 9:00,01:00,1\n", "line 2: Submit is '1/2/"),
    "cut gzip": (gzip.compress(SWF.encode())[:-12], "damaged or cut short"),
    "bzip2": (bz2.compress(SWF.encode()), "compressed with bzip2"),
    "endless line": (b"1" * (2 << 20), "line 1: The line has over 1,048,576 characters"),
    "gzip bomb": (gzip.compress((b" " * 999 + b"\n") * 30_000), "unpacks to over 200 times its size"),
}


@pytest.mark.parametrize("kind", NO_TRACES)
def test_a_file_that_is_no_trace_is_refused_with_its_line(save, kind):
    content, message = NO_TRACES[kind]
    assert message in refusal(save(content))


@pytest.mark.skipif(not PUBLIC.exists(), reason="the public traces are not here")
@pytest.mark.parametrize(
    ("name", "jobs", "skipped"),
    [
        ("swf/KTH-SP2-raw.swf.gz", 28_481, {"no_run_time": 8}),
        ("swf/NASA-iPSC.swf.gz", 18_066, {"no_run_time": 173}),
        ("sacct/slurm2sql-test-data1.csv", 2, {"job_step": 3}),
        ("sacct/xdmod-job-arrays.sacct", 23, {}),
        ("sacct/xdmod-phillips.sacct", 4024, {"no_run_time": 261}),
    ],
)
def test_every_row_of_a_public_trace_is_accounted_for(name, jobs, skipped):
    columns = (
        "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,elapsed,"
        "exitcode,state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,jobname"
    )
    trace = read_trace(PUBLIC / name, columns if "xdmod" in name else None)
    assert (len(trace.jobs), causes(trace)) == (jobs, skipped)


@pytest.mark.parametrize("clean", [SWF, SACCT, SACCT.replace("|", ",")], ids=["swf", "sacct", "commas"])
def test_a_damaged_trace_is_simulated_or_refused_and_never_crashes(save, clean):
    random = Random(1)
    damage = [*'|,;"\n\t -.:=[]%\0\x1c\xe9\u0663', "9" * 30, "9" * 11, "1e99", "nan", "-1", "0", ""]
    outcomes = set()
    for _ in range(150):
        letters = list(clean)
        for _ in range(random.randint(1, 6)):
            letters[random.randrange(len(letters))] = random.choice(damage)
        try:
            simulate(read_trace(save("".join(letters))))
            outcomes.add("simulated")
        except Invalid as refused:
            outcomes.add(refused.code)
    assert outcomes == {"simulated", "invalid_trace"}
