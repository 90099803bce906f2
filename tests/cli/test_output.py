"""Tables for people."""

from cbir.cli import output


def test_columns_line_up_in_a_terminal_whatever_the_script(capsys):
    output.write_table(["query", "rank"], [("薔薇", 1), ("cafe\u0301", 2)])
    assert capsys.readouterr().out.splitlines() == ["query  rank", "薔薇      1", "cafe\u0301      2"]
