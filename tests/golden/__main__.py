from tests.golden.files import FOLDER, NAMES, PAGE, page_with_current_excerpts, stages

current = {path: text for name in NAMES for path, text in stages(name).items()}
for path in set(FOLDER.glob("*/*.ir")) - set(current):
    path.unlink()
for path, text in current.items():
    path.write_text(text, encoding="utf-8")
PAGE.write_text(page_with_current_excerpts(), encoding="utf-8")
