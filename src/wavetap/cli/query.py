import argparse
import itertools

from wavetap.cli.options import FORMAT, add_input_options, open_inputs
from wavetap.errors import WavetapError
from wavetap.options.command_line import add
from wavetap.options.forms import one
from wavetap.options.option import Option
from wavetap.terminal.tables import print_rows

_BATCH_ROWS = 10_000


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    sql = Option("--sql", "DuckDB SQL; SHOW TABLES lists the tables", one("SQL"), is_required=True)
    add(parser, sql, FORMAT)


def run(arguments: argparse.Namespace) -> int:
    from wavetap.trace.deferred import complete_tables
    from wavetap.trace.views import create_views

    if arguments.sql != arguments.sql.encode(errors="replace").decode():
        raise WavetapError("--sql is not valid UTF-8")
    with open_inputs(arguments) as store:
        if not store.database.extract_statements(arguments.sql):
            raise WavetapError("--sql holds no statement")
        create_views(store)
        complete_tables(store, arguments.sql)
        result = store.database.execute(arguments.sql)
        columns = [column[0] for column in result.description or []]
        # Fetched before anything is printed, because most errors come with the first rows.
        first = result.fetchmany(_BATCH_ROWS)
        rest = itertools.chain.from_iterable(iter(lambda: result.fetchmany(_BATCH_ROWS), []))
        print_rows(arguments.format, columns, itertools.chain(first, rest))
    return 0
