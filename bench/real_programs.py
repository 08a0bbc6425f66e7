"""Other people's programs, for the profiler's benchmarks. One that is not installed is left out.

apt-get install lammps gromacs hpcc octave r-base-core ffmpeg povray time
pip install torch scikit-learn      # here, or into the environment that PEER_PYTHON names
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PYTHON = os.environ.get("PEER_PYTHON", sys.executable)


class RealProgram(NamedTuple):
    name: str
    needs: str  # a shell command that fails without it
    command: str  # for a shell
    answer: str  # matches the lines of output that hold results, and no timings
    files: tuple[tuple[str, str], ...] = ()
    setup: str = ""

    def is_installed(self) -> bool:
        return not subprocess.run(self.needs, shell=True, capture_output=True).returncode

    def prepare(self) -> None:
        for name, text in self.files:
            Path(name).write_text(text)
        subprocess.run(self.setup, shell=True, check=True, capture_output=True)


def real_programs(scale: int = 10) -> list[RealProgram]:
    """At the usual scale, each runs for a second or more."""
    return [
        _lammps(scale),
        _gromacs(scale),
        _hpcc(scale),
        *(_python(name, module, code.format(scale=scale)) for name, module, code in _PYTHON_JOBS),
        RealProgram(
            "Octave",
            "which octave",
            "octave --no-gui --norc --quiet job.m",
            "answer",
            (("job.m", _OCTAVE.format(scale=scale)),),
        ),
        RealProgram(
            "R", "which Rscript", "Rscript job.R", "answer", (("job.R", _R.format(scale=scale)),)
        ),
        RealProgram(
            "FFmpeg",
            "which ffmpeg",
            f"ffmpeg -nostdin -v error -f lavfi -i mandelbrot=s=640x480 -frames {6 * scale}"
            " -threads 1 -c:v libx264 -f md5 -",
            "MD5",
        ),
        RealProgram(
            "POV-Ray",
            "which povray",
            f"povray -D +WT1 +W800 +H{60 * scale} +A +FP +Ojob.ppm job.pov;"
            " tail -c 99999 job.ppm | md5sum",
            r"^\w{32}",
            (("job.pov", _SCENE),),
        ),
    ]


def _lammps(scale: int) -> RealProgram:
    script = f"""
        lattice fcc 0.8442
        region box block 0 {6 + scale} 0 {6 + scale} 0 {6 + scale}
        create_box 1 box
        create_atoms 1 box
        mass 1 1.0
        velocity all create 1.44 87287
        pair_style lj/cut 2.5
        pair_coeff 1 1 1.0 1.0 2.5
        fix 1 all nve
        thermo_modify format float %.17g
        run {100 + 20 * scale}
    """
    command = "lmp -log none -in job.lammps"
    return RealProgram(
        "LAMMPS", "which lmp", command, r"^ +\d+ +\d\.\d{10}", (("job.lammps", script),)
    )


def _gromacs(scale: int) -> RealProgram:
    topology = (
        '#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spc.itp"\n'
        "[ system ]\nwater\n[ molecules ]\n"
    )
    settings = f"nsteps = {80 * scale}\ndt = 0.002\ncoulombtype = PME\n"
    return RealProgram(
        "GROMACS",
        "which gmx",
        "gmx -nobackup mdrun -nt 1 -reprod -s job.tpr -c end.gro; md5sum end.gro",
        r"^\w{32}",
        (("job.top", topology), ("job.mdp", settings)),
        "gmx -nobackup solvate -cs spc216 -box 4 -o job.gro -p job.top &&"
        " gmx -nobackup grompp -f job.mdp -c job.gro -p job.top -o job.tpr -maxwarn 9",
    )


def _hpcc(scale: int) -> RealProgram:
    edits = f"s/^[0-9]* *Ns/{200 * scale} Ns/; s/^2 *\\([PQ]s\\)/1 \\1/"
    return RealProgram(
        "HPCC",
        "which hpcc",
        "rm -f hpccoutf.txt; hpcc; cat hpccoutf.txt",
        r"^(HPL_(R|A|X|B)norm|PTRANS_residual|MPIFFT_maxErr|Success)",
        setup=f"sed '{edits}' /usr/share/doc/hpcc/examples/_hpccinf.txt > hpccinf.txt",
    )


def _python(name: str, module: str, code: str) -> RealProgram:
    needs = f"{PYTHON} -c 'import {module}'"
    return RealProgram(name, needs, f"{PYTHON} job.py", "answer", (("job.py", code),))


_PYTHON_JOBS = (
    (
        "PyTorch",
        "torch",
        """import torch
torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, batch_first=True)
optimiser, x = torch.optim.SGD(layer.parameters(), 0.01), torch.randn(2 * {scale}, 128, 256)
for _ in range(2 * {scale}):
    optimiser.zero_grad()
    loss = (layer(x) - x).square().mean()
    loss.backward()
    optimiser.step()
print("answer", loss.item().hex())""",
    ),
    (
        "SciPy",
        "scipy",
        """import numpy as np, scipy.fft, scipy.sparse as sparse, scipy.sparse.linalg as solvers
line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (70 * {scale}, 70 * {scale}))
matrix = sparse.kronsum(line, line, format="csr")
x, _ = solvers.cg(matrix, np.ones(matrix.shape[0]), maxiter=400)
for _ in range(30):
    x = scipy.fft.irfft(scipy.fft.rfft(np.sin(x)))
print("answer", x.sum().hex())""",
    ),
    (
        "scikit-learn",
        "sklearn",
        """import numpy as np
from sklearn import ensemble, svm
x = np.random.default_rng(0).normal(size=(700 * {scale}, 20))
y = x[:, 0] * x[:, 1] + x[:, 2]
models = svm.SVR(), ensemble.RandomForestRegressor(10, random_state=0)
print("answer", *(model.fit(x, y).predict(x).sum().hex() for model in models))""",
    ),
)
_OCTAVE = """
rand("seed", 1); a = rand(80 * {scale}); u = rand(60 * {scale});
for step = 1:100, u = conv2(u, [0 1 0; 1 4 1; 0 1 0] / 8, "same"); end
printf("answer %.17g %.17g\\n", sum(svd(a) + abs(eig(a))), sum(u(:)));
"""
_R = """
set.seed(1); x <- matrix(rnorm(2e5 * {scale}), ncol = 20); y <- rbinom(nrow(x), 1, plogis(x[, 1]))
fit <- glm(y ~ x, family = binomial); tree <- hclust(dist(x[1:(400 * {scale}), ]))
cat(sprintf("answer %a %a\\n", deviance(fit), sum(tree$height)))
"""
_SCENE = """
camera { location <0, 2, -5> look_at 0 } light_source { <4, 6, -4> 1 area_light x, z, 4, 4 }
plane { y, -1 pigment { marble turbulence 1 } finish { reflection 0.3 } }
torus { 1.4, 0.4 rotate 30 * x pigment { granite } } sphere { 0, 0.8 pigment { rgbf 0.8 } }
"""
