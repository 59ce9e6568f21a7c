"""A file system that can fill up, and lose what was not synced to it."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from product import sanitizer_option

SECTOR = 512  # A disk writes a file's first bytes together or not at all.


class SmallDisk:
    def __init__(self, folder):
        self.folder = folder

    def leave(self, free):
        """Resizes it so that this many bytes are free."""
        size = shutil.disk_usage(self.folder).used + free
        subprocess.run(["mount", "-o", f"remount,size={size}", self.folder], check=True)

    def fill(self, name, but):
        with (self.folder / name).open("wb", buffering=0) as file:
            file.write(bytes(max(shutil.disk_usage(self.folder).free - but, 0)))

    @contextmanager
    def full(self, but):
        self.leave(4 << 20)  # It cannot be made smaller than what is in use, which may grow.
        self.fill("filler", but)
        yield
        self.leave(1 << 30)
        (self.folder / "filler").unlink()


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "volume"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1g", "tmpfs", folder]).returncode:
        pytest.skip("mounting a tmpfs is not permitted")
    yield SmallDisk(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)


class PowerSupply:
    """Keeps in `scratch` what the processes that have `env` sync to the file system of `folder`."""

    def __init__(self, folder, scratch):
        self.kept, library = scratch / "kept", scratch / "power_cut.so"
        self.kept.mkdir()
        subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library,
                        Path(__file__).with_name("power_cut.c")], check=True)
        self.env = {"LD_PRELOAD": str(library), "POWER_CUT_HOME": str(folder),
                    "POWER_CUT_DISK": str(self.kept),
                    **sanitizer_option("verify_asan_link_order=0")}

    def copy_of(self, inode):
        return self.kept / str(inode)

    def synced(self, inode):
        return self.copy_of(inode).read_bytes() if self.copy_of(inode).exists() else b""

    @staticmethod
    def folders(home):
        """Each with its files by inode. Reports stay, since they hold what a sanitizer says."""
        return {folder: {path.stat().st_ino: path for path in folder.iterdir() if path.is_file()}
                for folder in sorted(home.rglob("*"))
                if folder.is_dir() and folder.name != "dirrpt"}

    def sync(self, home):
        for folder, files in self.folders(home).items():
            for inode, path in files.items():
                self.copy_of(inode).write_bytes(path.read_bytes())
            self.copy_of(folder.stat().st_ino).write_text(
                "".join(f"{inode} {path.name}\n" for inode, path in files.items()))

    def cut(self, home, dice):
        """Each folder and each file is as it was last synced, or by chance newer."""
        left = {}
        for folder, now in self.folders(home).items():
            listed = [line.split(" ", 1) for line in
                      self.synced(folder.stat().st_ino).decode().splitlines()]
            names = ({inode: path.name for inode, path in now.items()} if dice.random() < 0.3 else
                     {int(inode): name for inode, name in listed})
            for inode, name in names.items():
                old, new = self.synced(inode), now[inode].read_bytes() if inode in now else b""
                torn = new.startswith(old) and dice.random() < 0.5
                size = max(dice.randint(len(old), len(new)), SECTOR) if torn else 0
                left[folder / name] = new[:size] if torn else old
            for path in now.values():
                path.unlink()
        for path, content in left.items():
            path.touch(0o600)
            path.write_bytes(content)
        self.sync(home)
