"""Downloads two published models to a folder, and saves beside them what timm and Transformers make of them.

usage: pretrained.py FOLDER
"""

import shutil
import sys
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
torch.manual_seed(0)


def download(repository, name):
    return shutil.copyfile(hf_hub_download(repository, "model.safetensors"), folder / f"{name}.safetensors")


def save(name, model, inputs, logits, labels):
    torch.nn.functional.cross_entropy(logits.flatten(0, -2), labels.flatten()).backward()
    results = {"inputs": inputs, "labels": labels, "logits": logits}
    results |= {key: parameter.grad for key, parameter in model.named_parameters()}
    save_file({key: value.detach().contiguous() for key, value in results.items()}, folder / f"{name}.expected")


resnet = timm.create_model("resnet18").eval()
resnet.load_state_dict(load_file(download("timm/resnet18.a1_in1k", "resnet18")))
images = torch.randn(2, 3, 96, 96)
save("resnet18", resnet, images, resnet(images), torch.tensor([3, 850]))

download("distilbert/distilgpt2", "distilgpt2")
gpt2 = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
tokens = torch.randint(50257, (2, 17))
save("distilgpt2", gpt2, tokens[:, :-1], gpt2(tokens[:, :-1]).logits, tokens[:, 1:])
