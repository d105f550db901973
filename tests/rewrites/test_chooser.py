"""The chooser never trades a cost for a wrong result, under whichever rule that is reported."""

from dataclasses import replace

import pytest

import mobilediag
from mobilediag import checks
from mobilediag.base.rule_pages import all_rules
from mobilediag.rewrites.engine.extract import NEW
from testkit.model_texts import TILE
from testkit.support import save

RESULT_RULES = [rule for rule in all_rules() if not checks.is_about_cost(rule)]


def test_lost_outputs_and_quantised_ops_are_about_results():
    assert {"lost-output", "quantised-op"} <= set(RESULT_RULES)


@pytest.mark.parametrize("rule", RESULT_RULES)
def test_a_rewrite_that_brings_a_fault_is_not_chosen(tmp_path, monkeypatch, rule):
    def offered():
        (finding,) = mobilediag.scan(path, mnn="2.8.2").findings
        return finding, finding.places[0].count_after_fix is not None

    def with_new_nodes_at_fault(analysis, rules):
        new = [replace(found.places[0], node=name) for name in analysis.source.nodes if name.startswith(NEW)]
        faults = [replace(found, rule=rule, kind=rule, places=new)] if new and rule in rules else []
        return run_checks(analysis, rules) + faults

    path, run_checks = save(tmp_path, TILE), checks.run_checks
    found, before = offered()
    monkeypatch.setattr(checks, "run_checks", with_new_nodes_at_fault)
    assert (before, offered()[1]) == (True, False)
