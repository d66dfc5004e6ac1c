"""The location of a table and how to read it. `--help` imports this module, so keep it light."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from bench.config.option_fields import Converted, OptionGroup, define_option, make_options_dataclass
from bench.config.signatures import document_options
from bench.errors import InputError, format_option, make_validation_error
from bench.utils.conversion import to_path, to_strings

if TYPE_CHECKING:
    import pandas as pd

Decimal = Literal["point", "comma"]
DateOrder = Literal["day-first", "month-first", "year-first"]
ColumnName = Converted[str | int | None, str | None]
ColumnNames = Converted[str | int | Iterable[str | int] | None, tuple[str, ...]]
OptionalPath = Converted[str | os.PathLike[str] | None, Path | None]

_NAMED_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def define_columns_option(help: str, default: tuple[()] | None = ()) -> Any:
    """Return the field of an option that takes one column name or several."""
    return define_option(default, help, convert=to_strings, metavar="COLUMNS")


def _to_path_or_table(value: Any) -> Any:
    return Path(value) if isinstance(value, str | os.PathLike) else value


@make_options_dataclass()
class FileFormat(OptionGroup):
    """The properties of a file that cannot always be inferred from its contents."""

    encoding: str | None = define_option(
        None, "The file's text encoding, if it is not UTF-8, UTF-16 or Windows-1252."
    )
    separator: str | None = define_option(
        None, "The field separator: one character such as ';', or `tab` or `space`."
    )
    sheet: Converted[str | int | None, str | None] = define_option(
        None, "The name of the workbook sheet or archive member to read.", convert=str
    )
    decimal: Decimal | None = define_option(None, "The decimal separator, if it is ambiguous.")
    date_order: DateOrder | None = define_option(
        None, "The field order of dates such as 01/02/2024, if it is ambiguous."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.separator is not None and not re.fullmatch(r'[^\w"\r\n]', self.separator_character):
            reason = "it should be one punctuation character such as ';', or 'tab' or 'space'"
            raise make_validation_error(
                format_option("separator"), self.separator, reason, "separator"
            )

    @property
    def separator_character(self) -> str:
        """The character that `separator` denotes, or '' if it is not set."""
        separator = self.separator or ""
        return _NAMED_SEPARATORS.get(separator.lower(), separator)


@make_options_dataclass()
class ColumnOptions(OptionGroup):
    """The options that assign types and roles to a table's columns."""

    drop: ColumnNames = define_columns_option("Columns to exclude.")
    categorical: ColumnNames = define_columns_option("Columns to read as categorical.")
    text: ColumnNames = define_columns_option("Columns to read as text and never drop.")
    numeric: ColumnNames = define_columns_option(
        "Columns to read as numeric and never drop. In the target, `<0.05` is then 0.05."
    )
    missing: Converted[str | float | Iterable[str | float] | None, tuple[str, ...]] = define_option(
        (),
        "Values that denote a missing value: a sentinel such as -1, or a label such as `<#`. "
        "`none` disables sentinel detection.",
        convert=to_strings,
        metavar="VALUE",
    )
    group_by: ColumnName = define_option(
        None,
        "Keep rows with equal values of this column in one fold.",
        convert=str,
        metavar="COLUMN",
    )
    order_by: ColumnNames = define_columns_option(
        "Sort by these columns, such as a date and then a time, and test only on later rows."
    )
    weight: ColumnName = define_option(
        None,
        "The column of sample weights, for training and scoring.",
        convert=str,
        metavar="COLUMN",
    )
    shuffle: bool = define_option(
        False, "Use shuffled K-fold splits, even if groups or drift over time are detected."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shuffle and (self.group_by or self.order_by):
            raise InputError(
                f"{format_option('shuffle', True)} cannot be combined with "
                f"{format_option('group_by')} or {format_option('order_by')}.",
                parameter="shuffle",
            )


@make_options_dataclass()
class TableOptions(FileFormat, ColumnOptions):
    """The options of every command that loads a training table."""

    test: Converted[
        "str | os.PathLike[str] | pd.DataFrame | None", "Path | pd.DataFrame | None"
    ] = define_option(
        None,
        "A test file to score on, instead of outer folds.",
        python_help="It may also be a DataFrame.",
        convert=_to_path_or_table,
        metavar="FILE",
    )
    data_dir: OptionalPath = define_option(
        None,
        "A directory that contains the files of the built-in datasets.",
        default_text="$BENCH_DATA_DIR",
        convert=to_path,
        metavar="DIRECTORY",
        in_reported_command=False,
    )


@document_options
@make_options_dataclass()
class Source(TableOptions):
    """A table together with its options, for a suite or an arena whose tables need different ones.

    Specify either `dataset`, or `data` and `target`.

    Args:
        dataset: A built-in dataset's name, or the path of a dataset config (a TOML file).
        data: The path of a data file, or a DataFrame.
        name: The table's name in a suite. Default: the name of the dataset or the file.

    Raises:
        InputError: An option is invalid.
    """

    dataset: str | None = None
    data: "Path | str | pd.DataFrame | None" = None
    name: str | None = None
    target: ColumnName = define_option(None, "The column to predict.", convert=str)

    @property
    def file_format(self) -> FileFormat:
        """The options that describe the file's format."""
        return FileFormat.from_arguments(vars(self))
