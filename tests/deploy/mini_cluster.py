"""A real HDFS and YARN on loopback, from the jars of Hadoop's mini cluster."""

import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path
from xml.sax.saxutils import escape

from tests.deploy.job import ROOT
from tests.deploy.processes import LOOPBACK, free_ports, run, server

JARS = ROOT / ".tools/hadoop"
ADDRESSES = [
    "dfs.namenode.rpc-address",
    "dfs.namenode.http-address",
    *(f"dfs.datanode.{name}address" for name in ("", "ipc.", "http.")),
    *(f"yarn.resourcemanager.{name}address" for name in ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")),
    *(f"yarn.nodemanager.{name}address" for name in ("", "localizer.", "webapp.")),
]
NAME_NODE = "hdfs.server.namenode.NameNode"
# Each server, and what it logs once it is ready.
SERVERS = {
    NAME_NODE: "NameNode RPC up at",
    "hdfs.server.datanode.DataNode": "successfully registered with NN",
    "yarn.server.resourcemanager.ResourceManager": "Transitioned to active state",
    "yarn.server.nodemanager.NodeManager": "Registered with ResourceManager",
}


def settings(folder):
    addresses = {key: f"{LOOPBACK}:{port}" for key, port in zip(ADDRESSES, free_ports(len(ADDRESSES)), strict=True)}
    return addresses | {
        "fs.defaultFS": f"hdfs://{addresses['dfs.namenode.rpc-address']}",
        "hadoop.tmp.dir": folder / "data",
        "dfs.replication": 1,
        "dfs.datanode.hostname": LOOPBACK,
        "yarn.resourcemanager.hostname": LOOPBACK,
        "yarn.nodemanager.hostname": LOOPBACK,
        "yarn.resourcemanager.scheduler.class": (
            "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler"
        ),
        "yarn.nodemanager.log-dirs": folder / "containers",
        "yarn.nodemanager.resource.memory-mb": 32768,
        "yarn.scheduler.maximum-allocation-mb": 16384,
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "yarn.nodemanager.env-whitelist": "JAVA_HOME,PATH,HADOOP_CONF_DIR,SPARK_LOCAL_IP,JAVA_TOOL_OPTIONS",
    }


def write_settings(folder, chosen):
    lines = [
        f"<property><name>{key}</name><value>{escape(str(value))}</value></property>" for key, value in chosen.items()
    ]
    folder.mkdir()
    for name in ("core", "hdfs", "yarn"):
        (folder / f"{name}-site.xml").write_text("\n".join(["<configuration>", *lines, "</configuration>"]))


class Hadoop:
    def __init__(self, folder, node):
        assert JARS.exists(), "Hadoop is not installed. Run `make hadoop-test`."
        self.folder = folder
        self.conf = folder / "conf"
        write_settings(self.conf, settings(folder))
        java_home = Path(shutil.which("java")).resolve().parents[1]
        self._node = {"JAVA_HOME": str(java_home)} | node | {"HADOOP_CONF_DIR": str(self.conf)}

    def _java(self, name):
        options = ["-Xmx512m", "--add-opens=java.base/java.lang=ALL-UNNAMED", "-cp", f"{self.conf}:{JARS}/*"]
        return ["java", *options, f"org.apache.hadoop.{name}"]

    @contextmanager
    def running(self):
        run([*self._java(NAME_NODE), "-format"], env=self._node, cwd=self.folder)
        try:
            with ExitStack() as servers:
                for name, ready in SERVERS.items():
                    log = self.folder / f"{name.rpartition('.')[2]}.log"
                    servers.enter_context(server(self._java(name), log, ready, env=self._node))
                yield self
        finally:
            shutil.rmtree(self.folder / "data", ignore_errors=True)

    def shell(self, *arguments):
        """What `hdfs dfs` would print."""
        return run([*self._java("fs.FsShell"), *arguments], env=self._node)
