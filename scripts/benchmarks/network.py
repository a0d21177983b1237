"""The proxy between curl and a local nginx, beside a direct connection."""

import re
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .lab import Argv, Lab

HOST = "bench.test"
CONNECTIONS = 3000

NGINX = """daemon off; pid nginx.pid; error_log stderr; worker_rlimit_nofile 4096;
events {{ worker_connections 4096; }}
http {{
    access_log off; sendfile on; root .;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    ssl_protocols TLSv1.3; ssl_certificate server.pem; ssl_certificate_key server.key;
    server {{ listen 127.0.0.1:{http}; listen 127.0.0.1:{https} ssl; }}
    server {{ listen 127.0.0.1:{http2} ssl http2; }}
}}"""

FILES = f"""echo ok > small; truncate -s 64K medium; truncate -s 500M large; truncate -s 5G huge
certify() {{ openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -subj /CN=$1 -keyout $1.key -out $1.pem "${{@:2}}" 2> /dev/null; }}
certify ca -addext keyUsage=keyCertSign
certify server -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
    -addext subjectAltName=DNS:{HOST},DNS:localhost"""

CROWD = f"""import http.client, resource, ssl, subprocess, sys
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
port, context = int(sys.argv[1]), ssl.create_default_context()
crowd = [http.client.HTTPSConnection("{HOST}", port, context=context) for _ in range(1000)]
def ask():
    for server in crowd:
        server.request("GET", "/medium")
        assert len(server.getresponse().read()) == 65536
ask()
subprocess.run(["curl", "-fsSo", "/dev/null", f"https://{HOST}:{{port}}/huge"], check=True)
ask()
print("done", flush=True)
sys.stdin.read()"""


def run(lab: Lab) -> None:
    with nginx(lab) as ports:
        lab.project()
        lab.sh("cp $SSL_CERT_FILE ca.pem")
        passed = boxed(f"{HOST}:*")
        terminated = boxed(f"GET {HOST}:*")
        scrubbed = boxed(f"{HOST}:*", "--secret", f"BENCH_TOKEN@{HOST}")
        bulk(lab, ports, passed, terminated, scrubbed)
        connections(lab, ports, passed)
        start(lab)
        for name, prefix in {"passed through": passed, "terminated": terminated}.items():
            peak = memory(lab, [*prefix, "python3", "-c", CROWD, str(ports["https"])])
            lab.figure(f"1,000 open connections and a 5 GB body, {name}", peak, " MiB", 100)


def boxed(rule: str, *options: str) -> Argv:
    return ["septum", "run", "--resolve", f"{HOST}=127.0.0.1", "--allow-net", rule, *options, "--"]


def curl(scheme: str, port: int, path: str, host: str = HOST) -> Argv:
    """It fails on any answer but a 200. Output goes nowhere, so no pipe is timed."""
    url = f"{scheme}://{host}:{port}/{path}"
    return ["curl", "-fsS", "--fail-early", "-H", "Connection: close", "-o", "/dev/null", url]


def direct(port: int, command: Argv) -> Argv:
    return [*command, "--resolve", f"{HOST}:{port}:127.0.0.1"]


def bulk(lab: Lab, ports: dict[str, int], passed: Argv, terminated: Argv, scrubbed: Argv) -> None:
    for server, label in {"https": "HTTP/1.1", "http2": "HTTP/2"}.items():
        get = curl("https", ports[server], "large")
        ways = {"passed through": passed, "terminated": terminated, "with a secret": scrubbed}
        commands = {name: [*prefix, *get] for name, prefix in ways.items()}
        times = lab.time({"direct": direct(ports[server], get), **commands}, runs=1)
        for name, target in zip(ways, [0.8, 0.5, None], strict=True):
            figure = f"download speed over {label} and TLS, {name} / direct"
            lab.ratio(figure, times["direct"], times[name], at_least=target)


def connections(lab: Lab, ports: dict[str, int], passed: Argv) -> None:
    for scheme, count in {"http": CONNECTIONS, "https": CONNECTIONS // 10}.items():
        port, path = ports[scheme], f"small?[1-{count}]"
        get = curl(scheme, port, path)
        if scheme == "https":
            # Or curl would spend its time reading the host's certificates for each connection.
            get = [*get, "--cacert", "ca.pem", "--capath", "/dev/null"]
        commands: dict[str, Argv] = {"direct": direct(port, get), "septum": [*passed, *get]}
        if "nono" in lab.rivals:
            commands["nono"] = [*nono(lab.rivals["nono"]), *through_proxy(get)]
        times = lab.time(commands, runs=1)
        name = f"new {scheme.upper()} connections"
        lab.figure(f"{name}, one after another", count / times["septum"], " a second")
        lab.ratio(f"{name} a second / direct", times["direct"], times["septum"], at_least=0.45)
        if "nono" in times:
            lab.ratio(f"{name} a second / nono", times["nono"], times["septum"], at_least=2)


def nono(offline: Argv) -> Argv:
    """Its proxy checks names too, and takes `localhost` for the server."""
    return [
        *(word for word in offline[:-1] if word != "--block-net"),
        "--allow-domain=localhost",
        "--",
    ]


def through_proxy(get: Sequence[str]) -> Argv:
    return [*(word.replace(HOST, "localhost") for word in get), "--noproxy", ""]


def start(lab: Lab) -> None:
    commands = {"none": ["septum", "run", "--", "true"], "rules": [*boxed(f"GET {HOST}"), "true"]}
    times = lab.time(commands, runs=40)
    lab.figure("network rules add to start-up", (times["rules"] - times["none"]) * 1000, " ms", 1)


def memory(lab: Lab, argv: Argv) -> float:
    with lab.spawn(argv) as supervisor:
        assert supervisor.stdout and supervisor.stdout.readline() == "done\n"
        status = Path(f"/proc/{supervisor.pid}/status").read_text()
        supervisor.communicate()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


@contextmanager
def nginx(lab: Lab) -> Iterator[dict[str, int]]:
    """Serves on free ports of loopback, with a CA that the lab's commands then trust."""
    ports = {name: free_port() for name in ["http", "https", "http2"]}
    site = lab.project()
    lab.sh(FILES)
    (site / "nginx.conf").write_text(NGINX.format(**ports))
    before = dict(lab.env)
    lab.env |= {"SSL_CERT_FILE": f"{site}/ca.pem", "BENCH_TOKEN": "a-fake-token-0123456789abcdef"}
    with lab.spawn(["/usr/sbin/nginx", "-e", "stderr", "-p", str(site), "-c", "nginx.conf"]) as it:
        try:
            while it.poll() is None and not (site / "nginx.pid").exists():
                time.sleep(0.01)
            yield ports
        finally:
            it.terminate()
            lab.env = before


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
