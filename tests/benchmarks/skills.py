"""Measure the skill shortlist on labelled requests, and time 1,000 skills.

python -m tests.benchmarks.skills [tuning|held_out]
"""

import random
import sys
import tempfile
import time
from pathlib import Path

import yaml

from workbench.agent.skill_router import LocalSkillRouter, SkillRouter
from workbench.providers.pricing.token_estimate import estimate_prompt_tokens
from workbench.skills.ranking import rank_skills
from workbench.skills.registry import SkillRegistry

DATASET = yaml.safe_load(Path(__file__).with_name("skill_requests.yaml").read_text(encoding="utf-8"))


def create_registry(descriptions, directory):
    for name, description in descriptions.items():
        (directory / name).mkdir(parents=True)
        body = "A line of instructions that is about as long as most.\n" * 100
        (directory / name / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n---\n{body}")
    return SkillRegistry([directory], read_env=False)


def report_quality(title, registry, requests):
    def get_shortlist(request):
        return [skill.name for skill in rank_skills(request, registry)]

    expected = [(name, request) for name, group in requests.items() if name in registry for request in group]
    missed = [f"missed {name}: {request}" for name, request in expected if name not in get_shortlist(request)]
    false_positives = [
        f"false positive {names}: {request}" for request in requests["none"] if (names := get_shortlist(request))
    ]
    recall = f"{len(expected) - len(missed)}/{len(expected)}"
    print(f"{title}: recall {recall}, false positives {len(false_positives)}/{len(requests['none'])}")
    print(*(f"    {line}\n" for line in missed + false_positives), sep="", end="")


def report_routing(title, registry, requests):
    """Compare the default router with a router model, which gets one request for each prompt that has a shortlist."""
    labelled = [
        (name, text) for name, group in requests.items() if name == "none" or name in registry for text in group
    ]
    cpu_s = time.process_time()
    results = [(name, LocalSkillRouter().route(text, registry)) for name, text in labelled]
    cpu_ms = (time.process_time() - cpu_s) * 1000 / len(labelled)
    shortlists = [(text, skills) for _, text in labelled if (skills := rank_skills(text, registry))]
    tokens = sum(estimate_prompt_tokens(SkillRouter(None)._build_request(*shortlist)) for shortlist in shortlists)
    loaded = [name in result.names for name, result in results if result.names]
    reached = [name in result.candidate_names for name, result in results if name != "none"]
    print(f"{title}, {len(labelled)} prompts: a router model gets {len(shortlists)} requests, {tokens} input tokens")
    print(f"    by default: no request, {cpu_ms:.1f} ms of CPU a prompt; {sum(loaded)}/{len(loaded)} loads are right;")
    print(f"    the expected skill is loaded or suggested for {sum(reached)}/{len(reached)}")


def report_speed(directory):
    rng, words = random.Random(0), " ".join(DATASET["skills"].values()).split()
    names = [f"{rng.choice(list(DATASET['skills']))}-{number}" for number in range(1000)]
    registry = create_registry({name: " ".join(rng.choices(words, k=40)) for name in names}, directory)
    steps = {
        "scan": lambda: list(registry),
        "first search": lambda: registry.search("k"),
        "search": lambda: registry.search("kubernets"),
        "first shortlist": lambda: rank_skills("merge these PDFs", registry.list_routable()),
        "shortlist": lambda: rank_skills("write a helm chart for the api", registry.list_routable()),
        "directories": registry.list_readable_directories,
    }
    for title, step in steps.items():
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        step()
        wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
        print(f"1,000 skills, {title}: {wall_s * 1000:.1f} ms ({cpu_s * 1000:.1f} ms of CPU)")


if __name__ == "__main__":
    requests = DATASET[sys.argv[1] if sys.argv[1:] else "held_out"]
    with tempfile.TemporaryDirectory() as scratch:
        catalogue = create_registry(DATASET["skills"], Path(scratch, "few"))
        for title, registry in [("Built-in skills", SkillRegistry(read_env=False)), ("Whole catalogue", catalogue)]:
            report_quality(title, registry, requests)
            report_routing(title, registry, requests)
        report_speed(Path(scratch, "many"))
