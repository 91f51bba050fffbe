"""Downloads a file of a Hugging Face repository."""

import os
import urllib.request
from pathlib import Path


def download(repository: str, file: str, path: Path) -> None:
    endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    urllib.request.urlretrieve(f"{endpoint}/{repository}/resolve/main/{file}", path)
