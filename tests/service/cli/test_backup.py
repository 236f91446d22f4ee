import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from tests.servers import Service

ADMIN = "an-admin-key-for-tests"


def test_a_backup_restores_streams_and_keys_and_replaces_nothing(tmp_path):
    variables = {"SHOAL_ADMIN_KEY": ADMIN, "SHOAL_REFIT_WORKERS": "0"}
    admin, file = {"Authorization": f"Bearer {ADMIN}"}, tmp_path / "all.zip"
    with Service(tmp_path, env=variables) as service, service.client(headers=admin) as http:

        def shoal(command):
            return subprocess.run(
                [sys.executable, "-m", "shoal", command, file, "--url", service.url],
                env=os.environ | variables,
                capture_output=True,
                text=True,
            )

        def reads(key):
            headers = {"Authorization": f"Bearer {key['key']}"}
            return http.get("/v1/streams/pump,site=a:1/samples", headers=headers)

        http.put("/v1/streams/empty")
        http.post("/v1/streams/pump,site=a:1/samples", json=[[1], [2]])
        kept, revoked = (http.post("/v1/keys", json={"roles": ["read"]}).json() for _ in range(2))
        before = reads(kept).json()
        assert "2 streams and 2 keys" in shoal("backup").stdout
        assert kept["key"].encode() not in file.read_bytes() and not file.stat().st_mode & 0o077

        service.store("").flushall()
        assert shoal("restore").returncode == 0
        assert reads(kept).json() == before

        http.delete(f"/v1/keys/{revoked['id']}").raise_for_status()
        http.delete("/v1/streams/empty")
        http.post("/v1/streams/empty/samples", json=[[1]])
        again = shoal("restore")
        assert again.returncode == 1 and "'empty' exists" in again.stderr
        assert "1 streams and 1 keys" in again.stdout and reads(revoked).status_code == 401
        assert http.get("/v1/streams/empty").json()["samples_seen"] == 1

        for _ in range(20):  # in pieces, which leave no large buffer in Redis
            http.post("/v1/streams/busy/samples", json=[[0] * 20] * 2000).raise_for_status()
        store, whole, changes = service.store(""), file.read_bytes(), count()
        store.config_set("maxmemory", int(1.3 * store.info()["used_memory"]))  # no room for a copy
        with ThreadPoolExecutor(1) as pool:
            saving = pool.submit(shoal, "backup")
            while not saving.done():
                http.patch("/v1/streams/busy", json={"window_size": 50_000 + next(changes)})
        assert "busy" in saving.result().stderr and "no room" in saving.result().stderr
        assert "Wrote 2 streams" in saving.result().stdout and file.read_bytes() == whole

        file.write_bytes(file.read_bytes()[:-9])
        assert "not a whole file" in shoal("restore").stderr
