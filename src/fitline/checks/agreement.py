"""Making the advice of one run agree with itself."""

from collections.abc import Sequence
from dataclasses import replace

from fitline.checks import leakage, overfit
from fitline.checks.case import Case
from fitline.checks.finding import Finding
from fitline.options import shell_name


def agreed(case: Case, findings: Sequence[Finding]) -> tuple[Finding, ...]:
    fixes = {each.name: each.fix for each in findings}
    if fixes[leakage.NAME]:
        # Every other fix was judged by an error that the leak has made unreal.
        findings = [each if each.name == leakage.NAME else _after(leakage.NAME, each) for each in findings]
    elif "degree" in fixes[overfit.NAME]:
        findings = [_after(overfit.NAME, each) if "add" in each.fix else each for each in findings]
    return tuple(_with_clashes(case, each, findings) for each in findings)


def _after(name: str, finding: Finding) -> Finding:
    if finding.status != "warn":
        return finding
    return replace(finding, advice=f"Settle the {name} warning first, as this one may go with it.", fix={})


def _with_clashes(case: Case, finding: Finding, findings: Sequence[Finding]) -> Finding:
    """Says which options of other fixes cannot be used together with this one."""
    if not finding.fix or not case.allows(**finding.fix):
        return finding
    clashing = [
        shell_name(option) if value is True else f"{shell_name(option)} {value}"
        for other in findings
        for option, value in other.fix.items()
        if case.allows(**{option: value}) and not case.allows(**{option: value} | finding.fix)
    ]
    sentence = f" It does not go with {' or '.join(dict.fromkeys(clashing))}; choose one."
    return replace(finding, advice=finding.advice + sentence) if clashing else finding
