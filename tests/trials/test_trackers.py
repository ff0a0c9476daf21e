"""A Trial posts nothing to the user's trackers, even where the script names their server."""

import json

from support.project import SAMERUN
from support.trackers import Offline

SERVER = """
    import http.server, subprocess, sys, threading
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            open("../requests", "a").write(self.path)
            self.send_error(400)
        do_POST = do_GET
    server = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[1:]))
"""
POSTS = """
    import os
    if "POST" in os.environ:
        import mlflow
        mlflow.set_tracking_uri("http://127.0.0.1:8000")
        mlflow.set_experiment("theirs")
        mlflow.log_param("rate", 1)
        import wandb
        wandb.login()
        wandb.init(mode="online").finish()
    print("loss 1")
"""


def test_wandb_and_mlflow_stay_within_the_trial(project):
    offline = Offline(project.write({"serve.py": SERVER}))
    offline.record(POSTS, env={"WANDB_BASE_URL": "http://127.0.0.1:8000", "WANDB_MODE": None})
    replay = (SAMERUN, "replay", "--current-env", "--env", "POST=1", "--into", "../copy", "--json")
    answer = json.loads(offline.call("python", "serve.py", *replay).stdout)
    assert answer["verdict"] == "identical"
    assert not (project.outside / "requests").exists()
    assert list((project.outside / "copy/project").glob("wandb/offline-run-*"))
    assert list((project.outside / "copy/mlflow").rglob("params/rate"))
    offline.call("python", "serve.py", "python", "train.py", env={"POST": "1"}, code=1)
    assert (project.outside / "requests").exists()
