"""It installs torch, so only a full run has it."""

import importlib.metadata
import sys


def test_installing_beside_torch_changes_none_of_its_packages(folder, environment, samerun_wheel):
    folder.use_real_indexes()
    pip = (sys.executable, "-m", "pip", "--python", environment.bin / "python", "install")

    def installed():
        found = importlib.metadata.distributions(path=[str(environment.site)])
        return {(one.name, one.version, one.read_text("RECORD")) for one in found}

    torch = importlib.metadata.version("torch").partition("+")[0]
    folder.call(*pip, "--no-compile", f"torch=={torch}", "numpy==1.26.4", "scipy")
    before = installed()
    folder.call(*pip, "--no-compile", samerun_wheel)
    assert before < installed()
    folder.activate(environment)
    folder.write({"train.py": "import samerun, torch; samerun.log({'loss': torch.ones(1)})"})
    folder.call("samerun", "run", "--", "python", "train.py")
    assert folder.metric("loss") == [(0, 1)]
