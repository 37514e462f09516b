"""`tpt-fast doctor`"""

import sys
import textwrap
from pathlib import Path

import click

from tpt_fast.cli.options import format_option
from tpt_fast.cli.output import printable, row_writer


@click.command()
@click.option("--bundle", type=click.Path(path_type=Path), help="Also check this bundle's files.")
@format_option
def doctor(bundle: Path | None, form: str) -> None:
    """Say what will run on this machine, why, and how to fix what will not. It downloads nothing."""
    from tpt_fast.doctor.diagnosis import Finding, diagnose
    from tpt_fast.doctor.facts import gather_facts

    findings = diagnose(gather_facts(bundle))
    if form == "table":
        for finding in findings:
            click.echo(f"{finding.status:<9}{finding.check:<14}{printable(finding.detail)}")
            click.echo(textwrap.indent(f"fix: {finding.fix}\n", " " * 23) if finding.fix else "", nl=False)
    else:
        write = row_writer(form, Finding._fields, [])
        for finding in findings:
            write(finding._asdict())
    sys.exit(any(finding.status == "problem" for finding in findings) * 1)
