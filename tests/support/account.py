"""The installed command, run as a user would."""

import os
import subprocess

from support.server_process import TENURE


class Account:
    """A user with an empty home folder and none of Tenure's variables."""

    def __init__(self, home, cleanup):
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), "COLUMNS": "200"}
        self.home, self._cleanup = home, cleanup

    def start(self, *arguments, text=True, **variables):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": text}
        process = subprocess.Popen(
            [TENURE, *arguments], env=self.environment | variables, cwd=self.home, **pipes
        )
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def run(self, *arguments, status=0, **variables):
        process = self.start(*arguments, **variables)
        out, err = process.communicate(timeout=60)
        assert process.returncode == status, err
        assert "Traceback" not in err
        return out + err

    def serve(self, listen="127.0.0.1:0", *flags, **variables):
        process = self.start("serve", "--listen", listen, *flags, **variables)
        line = process.stdout.readline()
        assert "serving at" in line, process.stderr.read()
        return process, line.split()[-1]
