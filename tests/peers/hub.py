"""Real models from the Hugging Face hub."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

# A mirror may lack these. GPT-NeoX is also tested on random models that transformers saves.
OPTIONAL = ("EleutherAI/pythia-14m", "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct")


def download(name, files=("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")) -> Path:
    try:
        return Path([hf_hub_download(name, file) for file in files][0]).parent
    except OSError as error:
        if name in OPTIONAL:
            pytest.skip(f"{name} cannot be downloaded: {error}")
        raise
