"""The child process: reads a request, and prints a line of JSON for each of its settings."""

import json
import sys
from dataclasses import asdict

from hlocheck import hlo
from hlocheck._confirm.comparison import run_trials
from hlocheck._confirm.results import Setting

if __name__ == "__main__":
    request = json.load(sys.stdin)
    settings = [Setting(**fields) for fields in request["settings"]]
    for trial in run_trials(hlo.parse(request["text"]), settings, request["seed"]):
        print(
            json.dumps({name: value for name, value in asdict(trial).items() if name != "setting"}),
            flush=True,
        )
