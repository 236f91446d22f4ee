import numpy as np

from tests.servers import wait_for

# Hours of work, in a small body.
ENDLESS = {"method": "em", "k": 40, "tol": 0, "max_iter": 10_000, "restarts": 100}


class Refitting:
    """One stream of a running service."""

    def __init__(self, http, name, **settings):
        self.http, self.name, self.path = http, name, f"/v1/streams/{name}"
        self.call("PUT", "", settings)

    def call(self, method, path="", body=None, **options):
        response = self.http.request(method, self.path + path, json=body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def refused(self, method, path, body=None):
        response = self.http.request(method, self.path + path, json=body)
        assert response.is_error, response.text
        return response.json()

    def push(self, x):
        return self.call("POST", "/samples", _rows(x))["cluster"]

    def assign(self, x):
        return self.call("POST", "/assign", _rows(x))["cluster"]

    def clusters(self):
        return self.call("GET")["clusters"]

    def start(self, **request):
        return self.call("POST", "/refits", request)["id"]

    def wait(self, refit, statuses=("done", "failed", "cancelled")):
        def reached():
            job = self.call("GET", f"/refits/{refit}")
            return job if job["status"] in statuses else None

        return wait_for(reached, 240)

    def refit(self, **request):
        job = self.wait(self.start(**request))
        assert job["status"] == "done", job["error"]
        return job

    def labels(self, job, **query):
        return self.call("GET", f"/refits/{job['id']}/labels", params=query)

    def start_endless(self):
        self.push(np.random.default_rng(0).normal(size=(3000, 2)))
        return self.wait(self.start(**ENDLESS), ["running"])["id"]


def _rows(x):
    return np.reshape(x, (len(x), -1)).tolist()
