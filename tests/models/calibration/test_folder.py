import shutil

from models.calibration.folder import Calibration
from models.calibration.stock import stock


def test_saving_works_after_a_replaced_folder_was_deleted(tmp_path):
    for name in ("pm25-atm", "pm25-cf1", "pm25-generic"):
        stock(name).save(tmp_path / "pm25")
    shutil.rmtree(tmp_path / ".replaced/pm25-1")
    stock("pm25-sps30").save(tmp_path / "pm25")
    kept = {Calibration.load(folder).id for folder in (tmp_path / ".replaced").iterdir()}
    assert kept == {stock("pm25-cf1").id, stock("pm25-generic").id}
