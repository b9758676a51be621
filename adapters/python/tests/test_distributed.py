import os
import socket
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from recorded import assert_matches
from torch.nn.parallel import DistributedDataParallel

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.append(str(EXAMPLES))
from train_field import Field, picture  # noqa: E402


def gradients(field, points):
    (field(points) - picture(points)).square().mean().backward()
    return [parameter.grad for parameter in field.parameters()]


def worker(rank, folder, points):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    torch.save(gradients(DistributedDataParallel(Field()), points.chunk(2)[rank]), folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_processes_give_the_gradients_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    points = torch.rand(1000, 2, generator=torch.Generator().manual_seed(0))
    torch.multiprocessing.spawn(worker, (tmp_path, points), nprocs=2)
    wanted = gradients(Field(), points)
    for rank in range(2):
        for got, want in zip(torch.load(tmp_path / f"{rank}.pt", weights_only=True), wanted, strict=True):
            # The gradients start small, and the comparison allows for an absolute error too.
            assert_matches(f"rank {rank}", got / want.std(), want / want.std(), 1e-5)


def test_the_example_fits_under_torchrun():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}".split()
    command = [sys.executable, *torchrun, EXAMPLES / "train_field.py", "--cpu", "--steps", "100", "--batch", "1024"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    printed = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, check=True, timeout=300
    ).stdout
    assert float(printed.split()[-2]) > 25
