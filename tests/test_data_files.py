import csv
import datetime
import io
from unittest import mock

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dynnet.data import text
from dynnet.data.dataset import by_model, open_table, read_data
from dynnet.data.output import csv_chunks
from dynnet.errors import DataError

U, Y = [1.5, -2.25, 3.0, 4.5], [1200.5, 0.5, 7.0, 8.0]
CLEAN = "u,y\n1.5,1200.5\n-2.25,0.5\n3,7\n4.5,8\n"
BODY = CLEAN.removeprefix("u,y\n")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(params=["small", "large"])
def save(request, tmp_path, monkeypatch):
    """Writes a file, which is read once as small ones are and once as large ones are."""
    if request.param == "large":
        monkeypatch.setattr(text, "LARGE_BYTES", 0)

    def save(content, name="log [1].csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def timed(stamps, name="time"):
    return f"{name};y\n" + "".join(f"{stamp};{n}.5\n" for n, stamp in enumerate(stamps))


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "    ").replace("\n", " \n  "),
    "decimal commas": GERMAN,
    "decimal commas between spaces": GERMAN.replace(";", " "),
    "decimal commas in quotes": 'u,y\n"1,5","1200,5"\n"-2,25","0,5"\n3,7\n"4,5",8\n',
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "title": "Rig 4, morning\n\n" + CLEAN,
    "details": "Operator,B\nRate,100\n,\n" + CLEAN,
    "dated title": "2024-01-05,\n" + CLEAN,
    "long title": "".join(f"Gain {n},{n}.5\n" for n in range(12)) + "\n" + CLEAN,
    "numbers among the names": "u,y,400\n" + BODY.replace("\n", ",0\n"),
    "aligned with tabs": CLEAN.replace(",", "\t").replace("3\t", "3\t\t"),
    "tabs after commas": CLEAN.replace(",", ",\t"),
    "fortran": CLEAN.replace("1200.5", "1.2005D+03"),
    "a name like an exponent": "e1,u,y\n0," + BODY.replace("\n", "\n0,").removesuffix("0,"),
    "sep line": "sep=;\n" + GERMAN,
    "units row": "u,y\nV,m3/h\n" + BODY,
    "dashes for units": "u,y\n-,-\n" + BODY,
    "units in names": "U (V),y [m/s]\n" + BODY,
    "units in spaced names": "u (V)  y [m/s]\n" + BODY.replace(",", " "),
    "group row": "Input,Output\n" + CLEAN,
    "savetxt": "# u y\n" + BODY.replace(",", " "),
    "comments": "# 3 runs\nu,y\n# start\n" + BODY.replace("3,7", "# valve opened\n3,7"),
    "blank rows": CLEAN.replace("3,7", "\n  \n3,7") + "\n,\n,\n",
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "other columns": ' Y ,note,U\n1200.5,"a,\nb",1.5\n0.5,,-2.25\n7,c,3\n8,d,4.5\n',
    "remarks left out": "u,y,note\n" + BODY.replace("3,7", "3,7,checked"),
    "a setting named like a total": "u,y,mode\n" + BODY.replace("\n", ",average\n"),
    "a date and a time as the title": "2024-01-05\n10:30\n" + CLEAN,
    "legacy encoding": ("u,y (°C)\n" + BODY).encode("cp1252"),
}


@pytest.mark.parametrize("case", SAME_AS_CLEAN)
def test_files_as_people_save_them(save, case):
    data = read_data(save(SAME_AS_CLEAN[case]), "u", "y")
    assert (data.u[:, 0].tolist(), data.y[:, 0].tolist()) == (U, Y)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("3,7", ",7"), r"csv:4, column 'u': this input value is missing"),
        (CLEAN.replace("3,7", ","), "csv:4: this row is empty"),
        (CLEAN.replace("3,7", "3,inf"), "csv:4, column 'y': the value is infinite"),
        (CLEAN.replace("3,7", "3,#DIV/0!"), "csv:4, column 'y': '#DIV/0!' is not a number"),
        (CLEAN.replace("1.5,", "about 1.5,"), "csv:2, column 'u': 'about 1.5' is not a number"),
        (CLEAN.replace("1.5,1200.5", "1x5,12#"), "csv:2, column 'u': '1x5' is not a number"),
        (CLEAN.replace("3,7", "7"), r"csv:4: this row has 1 cell\(s\)"),
        (CLEAN.replace("3,7", "3,7,5"), r"csv:4: this row has 3 cell\(s\)"),
        (CLEAN.replace("3,7", '3,"7'), "csv:4: .*quotation mark"),
        (CLEAN + CLEAN, "csv:6, column 'u': 'u' is not a number"),
        (CLEAN + "1,2,3\n" * 9, r"csv:6: this row has 3 cell\(s\)"),
        (CLEAN + "u,y,z\n" + "1,2,3\n" * 9, "csv:2: samples start here, .* by line 6"),
        (CLEAN + "\nname,min,max\nu,1,7\ny,2,8\n", "csv:2: samples start here, .* by line 7"),
        ("note,u,y\na,1,2\nb,3,4\nTotal,4,6\n", "csv:4: this row is a total"),
        ("u\ty\n1,234\t1\n2,345\t2\n", "csv:2, column 'u': the comma in '1,234' may mark"),
        ("u;y\n1.234;1\n554;2\n", "csv:2, column 'u': the point in '1.234' may mark"),
        ("u;y\n1,5;1\n2.5;2\n", "csv:3, column 'u': '2.5' has another decimal mark"),
        ("u,y,Y\n1,2,3\n".replace("y", "Y"), "both called 'y'"),
        ("0,1\n" + BODY, "column numbers or a sample"),
        (CLEAN.replace("u,", "flow,"), "no column 'u'; it has 'flow', 'y'"),
        ("u,y\n", "no rows of numbers"),
        ("", "no rows of numbers"),
        (CLEAN.encode("utf-16"), "UTF-16"),
    ],
)
def test_faults_name_their_line_and_cause(save, content, message):
    with pytest.raises(DataError, match=message):
        read_data(save(content), "u", "y")


def test_an_ambiguous_comma_is_settled_by_the_user_or_the_rest_of_the_file(save):
    path = save("u\ty\n1,234\t1\n2,345\t2\n")
    assert read_data(path, "u", decimal=",").u[0] == 1.234
    assert read_data(path, "u", decimal=".").u[0] == 1234
    assert read_data(save("u;y\n1.234;1\n2.345;2\n"), "u", decimal=",").u[0] == 1234
    assert read_data(save("u;y\n1,234;1\n2,345;2\n"), "u").u[0] == 1.234
    assert read_data(save("u;y\n1.234;1,5\n2.345;2,5\n"), "u").u[0] == 1234


def test_a_decimal_mark_reads_the_same_far_down_a_file(save):
    whole_numbers = "u;y\n" + "1;2\n" * 1200
    assert read_data(save(whole_numbers + "1,234;2\n"), "u").u[-1] == 1.234
    assert read_data(save(whole_numbers + "1.25;2\n"), "u").u[-1] == 1.25
    with pytest.raises(DataError, match="csv:1202, column 'u': the point in"):
        read_data(save(whole_numbers + "1.234;2\n"), "u")


def test_a_misspelt_keyword(save):
    with pytest.raises(TypeError, match="Did you mean 'inputs'"):
        read_data(save(CLEAN), input="u")


def test_missing_outputs_keep_their_rows(save):
    data = read_data(save("u,y\n1,\n2,NaN\n3,5\n4,n/a\n"), "u", "y")
    assert_array_equal(data.y[:, 0], [np.nan, np.nan, 5, np.nan])
    assert_array_equal(
        read_data(save('y\n""\n1\n""\n3\n'), (), "y").y[:, 0], [np.nan, 1, np.nan, 3]
    )


def test_one_column(save):
    assert read_data(save("Sun spots\n 5\n11\n"), (), "sun spots").y[:, 0].tolist() == [5, 11]
    assert read_data(save("y\n1,5\n2\n3,25\n"), (), "y").y[:, 0].tolist() == [1.5, 2, 3.25]
    assert read_data(save("y\r\r\n1\r\r\n2\r\r\n3\r\r\n"), (), "y").y[:, 0].tolist() == [1, 2, 3]
    with pytest.raises(DataError, match="csv:3: this row is empty"):
        read_data(save("y\n1\n\n3\n"), (), "y")
    with pytest.raises(DataError, match=r"csv:2, .* 'about 16' is not a number"):
        read_data(save("y\nabout 16\n2\n3\n"), (), "y")


def test_columns_without_names_go_by_order_only_where_that_is_plain(save):
    def positions(content):
        return by_model(open_table(save(content), [], None, None), ["u"], ["y"])

    assert positions(BODY) == {"u": 0, "y": 1}
    assert positions("0,5,1\n1,3,2\n2,9,1\n3,4,4\n") == {"u": 1, "y": 2}
    with pytest.raises(DataError, match="the first may be time"):
        positions("0,5\n1,3\n2,9\n3,4\n")
    assert read_data(save(BODY), 2, "1").u[:, 0].tolist() == Y


@pytest.mark.parametrize(
    ("stamps", "following"),
    [
        (["0", "0.1", "0.2"], ["0.3", "0.4"]),
        (["2021", "2022", "2023"], ["2024", "2025"]),
        (["2024-02-26", "2024-02-27", "2024-02-28"], ["2024-02-29", "2024-03-01"]),
        (["20240130", "20240131", "20240201"], ["20240202", "20240203"]),
        (["2023-10", "2023-11", "2023-12"], ["2024-01", "2024-02"]),
        (["2023-11-30", "2023-12-31", "2024-01-31"], ["2024-02-29", "2024-03-31"]),
        (["Oct 2023", "Nov 2023"], ["Dec 2023", "Jan 2024"]),
        (["2023Q2", "2023Q3"], ["2023Q4", "2024Q1"]),
        (["30.01.2024 12:00", "31.01.2024 00:00"], ["31.01.2024 12:00", "01.02.2024 00:00"]),
        (["1/30/2024", "1/31/2024"], ["02/01/2024", "02/02/2024"]),
        (["00:00", "12:00", "00:00"], ["12:00", "00:00"]),
        (["23:59:58", "23:59:59", "00:00:00"], ["00:00:01", "00:00:02"]),
        (
            ["2024-03-31T00:00+01:00", "2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"],
            ["2024-03-31T04:00:00+02:00", "2024-03-31T05:00:00+02:00"],
        ),
    ],
)
def test_time_is_continued(save, stamps, following):
    timeline = read_data(save(timed(stamps)), (), "y").timeline
    assert timeline.after(len(stamps) - 1, 2) == following
    assert timeline.follows(len(stamps) - 1, following[0])
    assert not timeline.follows(len(stamps) - 1, following[1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (timed([0, 1, 2, 4, 5]), "csv:5, column 'time': the time step is uneven: 4"),
        (timed([0, 1, 1, 2], "t"), "csv:4, .* repeats"),
        (timed([3, 2, 1], "Time (s)"), "csv:3, .* earlier"),
        (timed(["10:00:03", "10:00:02", "10:00:01"]), "csv:3, .* earlier"),
        (timed([f"2024-01-01 00:00:0{n} UTC" for n in (0, 1, 3)], "when"), "csv:4, .* uneven"),
        (
            timed([f"{run};2024-01-0{day}" for run in "abc" for day in (1, 2, 4)], "run;ds"),
            "csv:4, column 'ds': .* uneven",
        ),
        (timed([0, 1, "", 3]), "csv:4, .* missing"),
        (timed([1990, 1991, 1992, 1994, 1995], "Year"), "csv:5, .* uneven"),
        (timed(["0,0", "0,1", "0,2", "0,4", "0,5"], "Zeit"), "csv:5, .* uneven"),
        (timed(["23:00:00", "24:00:00", "26:00:00"]), "csv:4, .* 7200 after"),
        (timed(["0 days 23:59:59", "1 days 00:00:00", "1 days 00:00:02"]), "csv:4, .* uneven"),
        (timed(["0 sec", "0.5 sec", "2 sec"]), "csv:4, .* 1.5 after"),
        (timed(["2020;11", "2020;12", "2021;2"], "year;month"), "csv:4, .* 2021-02 comes 2"),
        (timed([0, 1, 2, 0, 1, 2], "k"), "csv:5, .* --record"),
        (timed([0, 1, 2, 3, 5, 6], ""), "csv:6, .* uneven"),
        (timed(["2024-01", "2024-02", "2024-04"], "when"), r"csv:4, .* 2 month\(s\) after"),
        (timed(["2024-01-01", "2024-01-02", "soon"]), "csv:4, .* 'soon' is not a time stamp"),
    ],
)
def test_a_missing_sample_never_closes_up_time(save, content, message):
    with pytest.raises(DataError, match=message):
        read_data(save(content), (), "y")
    assert read_data(save(content), (), "y", time=False).timeline is None


def test_dates_that_read_two_ways_are_not_continued_by_guesswork(save):
    timeline = read_data(save(timed(["10/01/2024", "11/01/2024", "12/01/2024"])), (), "y").timeline
    assert timeline.dt is None
    with pytest.raises(DataError, match="day or the month first"):
        timeline.after(2, 1)


def test_a_date_and_a_time_of_day_are_one_stamp(save):
    content = "Date,Time,y\n2024-01-01,23:00,1\n2024-01-02,00:00,2\n2024-01-02,01:00,3\n"
    assert read_data(save(content), (), "y").dt == 3600
    with pytest.raises(DataError, match="uneven"):
        read_data(save(content.replace("02,01", "03,01")), (), "y")


def test_measurements_are_not_taken_for_time_or_ids(save):
    data = read_data(save("id,T,month,y\n1,20.1,1,1\n2,20.7,1,2\n3,20.2,2,3\n4,21,2,4\n"), (), "y")
    assert data.timeline is None and data.y.shape == (4, 1)
    assert read_data(save("p,t\n1,5\n2,3\n3,9\n"), "p", "t").timeline is None


def test_an_id_splits_records(save):
    data = read_data(save("Run,t,y\nb,0,1\nb,2,2\na,0,3\na,2,4\na,4,5\n"), (), "y")
    assert [record[:, 0].tolist() for record in data.y] == [[1, 2], [3, 4, 5]]
    assert (data.record_ids, data.dt) == (["b", "a"], 2)

    mixed = save("run,y\n1,1\n2,2\n1,3\n2,4\n")
    with pytest.raises(DataError, match=r"csv:4, .* returns after other ids"):
        read_data(mixed, (), "y")
    assert [y[:, 0].tolist() for y in read_data(mixed, (), "y", record="run").y] == [[1, 3], [2, 4]]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("log")
    for row in [[], ["Rig 4"], [], ["when", "U", "y"]]:
        sheet.append(row)
    for n, row in enumerate(zip([1.234, *U[1:]], Y, strict=True)):
        sheet.append([datetime.datetime(2024, 1, 1, 22) + datetime.timedelta(hours=n), *row])
    summary = book.create_sheet("summary")
    for row in [["figure", "value"], ["Largest", 4.5], ["Mean", 1.7]]:
        summary.append(row)
    book.save(path := tmp_path / "log.XLSX")
    data = read_data(path, "u", "y", decimal=",")
    assert (data.u[:, 0].tolist(), data.y[:, 0].tolist(), data.dt) == ([1.234, *U[1:]], Y, 3600)

    book.copy_worksheet(sheet)["B6"] = "broken"
    book.save(path)
    with pytest.raises(DataError, match="Choose one with --sheet"):
        read_data(path, "u", "y")
    with pytest.raises(DataError, match=r"\[log Copy\]:6, column 'U'"):
        read_data(path, "u", "y", sheet="LOG copy")


def test_parquet(tmp_path):
    duckdb.sql(
        """SELECT TIMESTAMPTZ '2024-01-01 00:00:00Z' + INTERVAL (n) MINUTE AS logged, n > 0 AS U,
        nullif(n, 1)::DECIMAL(4, 1) AS y, [n] AS extra FROM range(3) AS numbers(n)"""
    ).write_parquet(str(tmp_path / "log.parquet"))
    data = read_data(tmp_path / "log.parquet", "u", "y")
    assert_array_equal(np.hstack([data.u, data.y]), [[0, 0], [1, np.nan], [1, 2]])
    assert data.dt == 60


def test_numpy_and_matlab_files(tmp_path):
    both = np.column_stack([U, Y])
    np.save(tmp_path / "plain.npy", both)
    np.save(tmp_path / "fields.npy", np.rec.fromarrays([Y, U], names="y,u"))
    np.savez(tmp_path / "named.npz", y=Y, u=U, gain=2.0, other=[1, 2])
    scipy.io.savemat(tmp_path / "rows.mat", {"signals": both.T, "note": "text"})
    cells = np.array([[np.array([[value]]) for value in Y] + [None]], dtype=object)[:, :-1]
    scipy.io.savemat(tmp_path / "struct.mat", {"log": {"u": U, "y": cells}})
    for path in tmp_path.iterdir():
        table = open_table(path, [], None, None)
        found = by_model(table, ["u"], ["y"])
        assert [table.numbers(found[name]).tolist() for name in "uy"] == [U, Y], path


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npy", "npz", "mat"])
def test_damaged_and_absent_files(tmp_path, suffix):
    path = tmp_path / f"log.{suffix}"
    with pytest.raises(DataError, match="No such file"):
        read_data(path, "u")
    path.write_text(CLEAN)
    with pytest.raises(DataError, match=f"can't be read as a .{suffix} file"):
        read_data(path, "u")


@pytest.mark.parametrize(
    ("name", "u", "y", "rows", "first", "dt"),
    [
        ("dataBenchmark.csv", "uEst", "yEst", 1024, (3.2567, 5.205), None),
        ("DATAUNIF.csv", "u11", "z11", 500, (1.6961, -0.021978), None),
        ("gas-furnace.csv", "InputGasRate", "co2", 296, (-0.109, 53.8), None),
        ("dryer.dat", 1, 2, 1000, (6.41, 4.7660989), None),
        ("robotArm.mat", 1, 2, 1024, (0.22183165, -0.1770363), None),
        ("Data_Train_Ex5.mat", "Voltage", "Mag_Pos", 10001, (10.849162, 3.9467773), 0.02),
    ],
)
def test_published_files(shared_data, name, u, y, rows, first, dt):
    data = read_data(shared_data / "as_published" / name, u, y)
    assert (data.u.shape, data.y.shape, data.dt) == ((rows, 1), (rows, 1), dt)
    assert (data.u[0, 0], data.y[0, 0]) == pytest.approx(first)


def test_a_long_file_reads_exactly_and_keeps_its_line_numbers(save):
    values = np.random.default_rng(0).normal(size=(3000, 2))
    frame = pd.DataFrame(values, columns=["u", "y"])
    assert_array_equal(read_data(save(frame.to_csv()), ["u", "y"]).u, values)
    with pytest.raises(DataError, match=r"csv:2502, .* uneven"):
        read_data(save(frame.drop(2500).to_csv()), "u")


@given(
    st.sampled_from([CLEAN, GERMAN, CLEAN.replace(",", " "), "t,u,y\n0,1,2\n1,3,4\n2,5,6\n"]),
    st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from(["\n", "\r", *',;.\t "#e-_0x'])), max_size=3
    ),
)
def test_damaged_files_read_alike_whether_small_or_large(tmp_path_factory, content, insertions):
    for position, letter in insertions:
        content = content[:position] + letter + content[position:]
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(content.encode())

    def outcome(large_bytes):
        with mock.patch.object(text, "LARGE_BYTES", large_bytes):
            try:
                data = read_data(path, "u", "y")
            except DataError as error:
                assert error.__cause__ is None
                return "refused"
        return str([data.u.tolist(), data.y.tolist(), data.dt])

    assert outcome(0) == outcome(len(content) + 1)


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_written_numbers_keep_every_digit(numbers):
    written = "".join(csv_chunks(["y"], [([], np.array(numbers)[:, None])]))
    assert [float(line) for line in written.split()[1:]] == numbers


def test_written_names_stay_text(save):
    names = ["=1+1", 'a,"b"', "µ\x1b[2J"]
    written = "".join(csv_chunks(names, [([["@x", "-5"]], np.eye(2))]))
    assert list(csv.reader(io.StringIO(written))) == [
        ["'=1+1", 'a,"b"', "µ\\x1b[2J"],
        ["'@x", "1.0", "0.0"],
        ["-5", "0.0", "1.0"],
    ]
    written = "".join(csv_chunks(names[:2], [([], np.eye(2))]))
    assert_array_equal(read_data(save(written), names[:2]).u, np.eye(2))
