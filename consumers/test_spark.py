"""The data source on a standalone master with two worker processes, all on loopback."""

import gzip
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark
import pytest
import waits
from pyspark.sql import SparkSession, functions

LOOPBACK = "127.0.0.1"
# Starts sooner, and uses less of two cores.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@contextmanager
def daemon(output, role, *arguments):
    command = [
        Path(pyspark.__file__).parent / "bin/spark-class",
        f"org.apache.spark.deploy.{role}",
        *arguments,
    ]
    with output.open("w") as file:
        ports = ["--host", LOOPBACK, "--port", "0", "--webui-port", "0"]
        process = subprocess.Popen(
            [*command[:2], *ports, *command[2:]], stdout=file, stderr=file, process_group=0
        )
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(output, pattern):
    for _ in range(1200):
        if found := re.search(pattern, output.read_text()):
            return found[0]
        time.sleep(0.1)
    pytest.fail(output.read_text())


def glibc_snappy(folder):
    """snappy-java takes any machine that has musl installed for one that runs on it."""
    [jar] = Path(pyspark.__file__).parent.glob("jars/snappy-java-*.jar")
    with zipfile.ZipFile(jar) as archive:
        name = f"org/xerial/snappy/native/Linux/{platform.machine()}/libsnappyjava.so"
        return Path(archive.extract(name, folder)).parent


@pytest.fixture(scope="module")
def spark(installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in {
            "JAVA_TOOL_OPTIONS": f"{JAVA_OPTIONS} -Dorg.xerial.snappy.lib.path={glibc_snappy(folder)}",
            "PYSPARK_PYTHON": sys.executable,
            "PYTHONPATH": installed.packages,
            "SPARK_HOME": Path(pyspark.__file__).parent,
            "SPARK_LOCAL_DIRS": folder,
            "SPARK_LOCAL_HOSTNAME": LOOPBACK,
            "SPARK_LOCAL_IP": LOOPBACK,
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
        }.items():
            patch.setenv(name, str(value))
        stack.enter_context(daemon(folder / "master.log", "master.Master"))
        master = wait_for(folder / "master.log", r"spark://127\.0\.0\.1:[1-9]\d*")
        for name in ("first", "second"):
            resources = ("--cores", "1", "--memory", "1g", "--work-dir", folder / name)
            stack.enter_context(daemon(folder / f"{name}.log", "worker.Worker", *resources, master))
        settings = {
            "spark.cores.max": 2,
            "spark.driver.bindAddress": LOOPBACK,
            "spark.driver.host": LOOPBACK,
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.warehouse.dir": str(folder / "warehouse"),
            "spark.task.maxFailures": 1,
            "spark.ui.enabled": False,
        }
        session = SparkSession.builder.master(master).config(map=settings).getOrCreate()
        stack.callback(session.stop)
        yield session


@pytest.fixture(scope="module")
def archive(case, everything, tmp_path_factory):
    """A large log of three threads, a compressed one, and a file that is no log."""
    folder = tmp_path_factory.mktemp("archive")
    (folder / "monday").mkdir()
    shutil.copy(case("sqlite-tail"), folder / "monday/large.fdr")
    (folder / "small.fdr.gz").write_bytes(gzip.compress(everything.read_bytes()))
    (folder / "bad.fdr").touch()
    (folder / "_SUCCESS").touch()
    return folder


def summary(calls):
    measures = "count(*)", "min(duration_ns)", "max(duration_ns)"
    complete = calls.where("status = 'complete'").groupBy("file", "function_id", "function")
    return sorted(map(tuple, complete.agg(*map(functions.expr, measures)).collect()))


def accounted(fdr, *logs):
    return sorted(
        (str(log), row["id"], row["name"], row["count"], row["min_ns"], row["max_ns"])
        for log in logs
        for row in fdr.json("account", log)["functions"]
        if row["count"]
    )


def test_an_archive_gives_the_answers_of_account(spark, fdr, archive):
    logs = archive / "monday/large.fdr", archive / "small.fdr.gz"
    calls = spark.read.format("fdr").option("splitBytes", 1000).load(str(archive))
    calls = calls.select("file", "tid", "id", "function_id", "function", "status", "duration_ns", "error")
    calls = calls.withColumn("piece", functions.spark_partition_id()).cache()
    assert summary(calls) == accounted(fdr, *logs)

    pieces = calls.groupBy("file").agg(functions.count_distinct("piece"), functions.first("error")).collect()
    pieces = {Path(file).name: (count, error and error.split(";")[0]) for file, count, error in pieces}
    assert pieces == {"large.fdr": (3, None), "small.fdr.gz": (1, None), "bad.fdr": (1, "the file is empty")}
    assert calls.groupBy("id").count().where("count > 1").isEmpty()

    executors = spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()
    assert (
        sum(executor.usedOnHeapStorageMemory() > 0 and executor.cacheSize() > 0 for executor in executors)
        >= 2
    )


def test_other_tables_and_bad_files(spark, archive):
    def read(table, mode="PERMISSIVE"):
        paths = [str(archive / "small.*"), str(archive / "bad.fdr")]
        return spark.read.format("fdr").options(table=table, mode=mode).load(paths)

    assert any("collect" in row.stack for row in read("samples", "DROPMALFORMED").collect())
    assert [(row.kind, row.file) for row in read("warnings").collect()] == [
        ("unreadable", str(archive / "bad.fdr"))
    ]
    with pytest.raises(Exception, match="bad.fdr: the file is empty"):
        read("events", "FAILFAST").collect()


def test_waits_have_their_wakers(spark, contended):
    table = spark.read.format("fdr").options(table="waits", splitBytes=100).load(str(contended))
    assert list(map(tuple, table.select(waits.COLUMNS.split(", ")).collect())) == waits.ROWS


def test_parquet_has_the_same_rows(spark, fdr, everything, tmp_path):
    fdr("convert", "-f", "parquet", everything, "-o", tmp_path / "calls.parquet")
    stored = spark.read.parquet(str(tmp_path / "calls.parquet"))
    direct = spark.read.format("fdr").load(str(everything)).drop("error")
    assert stored.dtypes == direct.dtypes
    assert stored.collect() == direct.collect()
    assert summary(stored) == accounted(fdr, everything)


def test_overlapping_snapshots_count_each_call_once(spark, snapshots):
    calls = spark.read.format("fdr").load(str(snapshots))
    counts = {
        (name, status): count for name, status, count in calls.groupBy("function", "status").count().collect()
    }
    assert counts == {("request", "complete"): 500, ("step", "complete"): 100_000, ("main", "complete"): 1}
