"""What Sinter's Spark engine submits to: a real standalone cluster on 127.0.0.1, and a stand-in for faults."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from harness.jvm import QUICK_JVM_TEXT
from harness.spark import JARS
from harness.waiting import wait_until


def spark_home():
    return Path(find_spec("pyspark").origin).parent


def spark_environment():
    return {"SPARK_HOME": str(spark_home()), "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}


def use_spark(sinter, master, **settings):
    """Configures a server that is not started yet for the real spark-submit."""
    class_path = os.pathsep.join(map(str, sorted(JARS.glob("*.jar"))))
    conf = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraClassPath": class_path,
        "spark.driver.extraJavaOptions": QUICK_JVM_TEXT,
        "spark.executor.extraClassPath": class_path,
        "spark.executor.extraJavaOptions": QUICK_JVM_TEXT,
        "spark.executor.memory": "600m",
        "spark.sql.codegen.wholeStage": "false",
        "spark.ui.enabled": "false",
    }
    sinter.env |= spark_environment()
    sinter.config["spark"] = {"master": master, "submit": str(spark_home() / "bin/spark-submit"), "conf": conf}
    sinter.config["spark"] |= settings


def run_folder(sinter, job):
    return sinter.data_dir / "spark" / job["id"]


class Cluster:
    """A master, and two workers of one core each."""

    def __init__(self, directory):
        self._directory = directory
        self._processes = {}
        try:
            self._start("master", "master.Master")
            self.url = self._await("master", r"Starting Spark master at (spark://\S+)\s")[1]
            for name in ("worker-1", "worker-2"):
                self._start(name, "worker.Worker", "-c", "1", "-m", "1g", "-d", directory / name, self.url)
        except BaseException:
            self.close()
            raise

    def _start(self, name, main, *arguments):
        options = f"{QUICK_JVM_TEXT} -Dspark.master.rest.enabled=false"
        environment = os.environ | spark_environment() | {"SPARK_DAEMON_JAVA_OPTS": options}
        environment["SPARK_LOCAL_DIRS"] = str(self._directory)
        command = [spark_home() / "bin/spark-class", f"org.apache.spark.deploy.{main}", "--host", "127.0.0.1"]
        with (self._directory / f"{name}.log").open("wb") as log:
            self._processes[name] = subprocess.Popen(
                [*command, "--port", "0", "--webui-port", "0", *arguments],
                env=environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def pids(self):
        return [process.pid for process in self._processes.values()]

    def log(self, name):
        return (self._directory / f"{name}.log").read_text()

    def has_had_task(self, worker):
        return any("Running task" in log.read_text() for log in (self._directory / worker).glob("*/*/stderr"))

    def _await(self, name, pattern):
        def found():
            assert self._processes[name].poll() is None, self.log(name)
            return re.search(pattern, self.log(name))

        return wait_until(found, f"Spark's {name}")

    def kill(self, name):
        """As when its machine is lost: a worker's executors go with it."""
        process = self._processes.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self):
        for name in list(self._processes):
            self.kill(name)


class StandIn:
    """Takes the place of spark-submit in a server that is not started yet. Each run waits for its orders."""

    def __init__(self, sinter, **settings):
        self._sinter = sinter
        self.directory = sinter.directory / "stand in"
        self.directory.mkdir()
        (self.directory / "open").touch()
        self.program = self.directory / "spark-submit"
        self.program.write_text(f"#!{sys.executable} -IS\n{Path(__file__).with_name('stand_in.py').read_text()}")
        self.program.chmod(0o755)
        sinter.config["spark"] = {"master": "spark://127.0.0.1:1", "submit": str(self.program), **settings}

    def runs(self, job):
        """What each run for the job was given."""
        return [json.loads(path.read_text()) for path in self.directory.glob(f"{job['id']}-*.run")]

    def wait_for_run(self, job):
        (run,) = wait_until(lambda: self.runs(job), f"job {job['id']} to be submitted")
        return run

    def order(self, job, *, status=0, prints="", report=None):
        """Has the job's run end. `report` is what the driver would write."""
        draft = self.directory / "draft"
        draft.write_text(json.dumps({"status": status, "prints": prints, "report": report}))
        draft.rename(self.directory / f"{job['id']}.orders")

    def finish(self, job, **orders):
        """The job, once its run has followed the orders."""
        self.order(job, **orders)
        return self._sinter.wait_for_job(job)

    def ignore_sigterm(self):
        (self.directory / "stubborn").touch()

    def close(self):
        (self.directory / "open").unlink(missing_ok=True)


def is_alive(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def command_lines(pids):
    """Those of the processes and of all their descendants."""
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            yield Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):
                yield from command_lines(children.read_text().split())
