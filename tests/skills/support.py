def write_skill(root, name, description="Does a job.", *, front="", body=None):
    """Create the skill `name` under `root` and return its directory."""
    directory = root / name
    directory.mkdir(parents=True, exist_ok=True)
    body = f"Instructions for {directory.name}." if body is None else body
    text = f"---\nname: {directory.name}\ndescription: {description}\n{front}\n---\n{body}\n"
    (directory / "SKILL.md").write_text(text, encoding="utf-8")
    return directory


def list_names(skills):
    return [skill.name for skill in skills]
