"""What `duplicates --move-to` and `diff --copy-to` print."""

from collections import Counter

from cbir.cli import output
from cbir.copies.results import Transfer
from cbir.text import counted


def report(transfers: list[Transfer], form: str, null: bool, verb: str, advice: str = "") -> int:
    """Print what became of each file, and give the exit status. `advice` follows the count, if anything was done."""
    done = [transfer for transfer in transfers if transfer.status not in ("present", "failed")]
    counts = Counter(transfer.status for transfer in transfers)
    for transfer in transfers:
        if transfer.status == "failed":
            output.notice(f"{transfer.path} was not {verb}: {transfer.reason}")
    summary = f"{counted(len(done), 'file')} {verb}"
    summary += f", {counts['present']:,} already there" if counts["present"] else ""
    summary += f", {counts['failed']:,} failed" if counts["failed"] else ""
    with output.until_reader_leaves():
        if form == "paths":
            output.write_paths_to_act_on([transfer.to for transfer in done if transfer.to], null=null)
        elif form == "jsonl":
            output.write_jsonl(transfer._asdict() for transfer in transfers)
        elif form == "csv":
            output.write_csv(Transfer._fields, transfers)
        elif done:
            output.write_table(["status", "path", "to"], [(each.status, each.path, each.to) for each in done])
    output.notice(f"{summary}; {advice}" if done and advice else summary)
    return 1 if counts["failed"] else 0
