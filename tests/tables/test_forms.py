"""Delimited text in the forms that people save it in."""

import pytest

from unspur import UnspurError

CLEAN = "name,age,dose\nZoë,31,1.5\nBob,45,2.25\nAnn,27,4\n"
TABLE = {"name": ["Zoë", "Bob", "Ann"], "age": [31, 45, 27], "dose": [1.5, 2.25, 4]}
BODY = CLEAN.partition("\n")[2]

# Each form, and words of the guess that must tell of it.
FORMS = {
    "crlf": (CLEAN.replace("\n", "\r\n"), None),
    "cr": (CLEAN.replace("\n", "\r"), None),
    "no last line end": (CLEAN.strip(), None),
    "ctrl-z": (CLEAN + "\x1a", None),
    "bom": (CLEAN.encode("utf-8-sig"), None),
    "utf-16": (CLEAN.encode("utf-16"), "utf-16 text"),
    "windows": (CLEAN.encode("cp1252"), "cp1252 text; encoding= (--encoding)"),
    "semicolon": (CLEAN.replace(",", ";").replace(".", ","), "semicolon"),
    "tab": (CLEAN.replace(",", "\t"), "tab"),
    "pipe": (CLEAN.replace(",", "|"), "pipe"),
    "aligned": (CLEAN.replace(",", "   "), "space"),
    "sep line": ("sep=:\n" + CLEAN.replace(",", ":"), None),
    "spaces": (CLEAN.replace(",", " , "), None),
    "spaces before quotes": (CLEAN.replace(",", ", ").replace("dose", '"dose"'), None),
    "title": ("Doses, May\n\n" + CLEAN, "1 row above the table ('Doses, May') at line 1"),
    "padded title": ("Doses,,\n,,\n" + CLEAN, "above the table ('Doses')"),
    "export details": ("By,Kim\nOn,2024-01-01\n" + CLEAN, "2 rows above"),
    "comment as wide": ("# made by a, b, c\n" + CLEAN, "above the table"),
    "comment inside": (CLEAN.replace("Bob", "# checked\nBob"), "('# checked'), at line 3"),
    "group names": (",visit,visit\n" + CLEAN, "above the table ('visit, visit')"),
    "units": (CLEAN.replace("dose\n", "dose\n,years,mg\n"), "of units or dashes ('years, mg') at line 2"),
    "units in brackets": (CLEAN.replace("dose\n", "dose\n-,(%),(1/s)\n"), "of units"),
    "empty rows": (CLEAN.replace("Bob", "\n  \n,,\nBob") + ",,\n\n", "3 rows with no values from line 3"),
    "empty columns": ("," + CLEAN.strip().replace("\n", ",\n,") + ",", "column 1, 5"),
    "rows end in a separator": ("name,age,dose\n" + BODY.replace("\n", ",\n"), None),
    "header ends in a separator": ("name,age,dose,\n" + BODY, None),
    "header repeated": (CLEAN.replace("Bob", "name,age,dose\nBob"), "repeating the header at line 3"),
    "totals": (CLEAN + "Total,103,7.75\n", "of totals ('Total, 103, 7.75') at line 5"),
    "totals and a mean": (CLEAN + "Total,,7.75\nMean,,2.58\n", "of totals ('Total"),
    "closing note": (CLEAN + "(3 rows)\n", "('(3 rows)'), at line 5"),
    "padded note": (CLEAN + ",,\nSource: ward,,\n", "of notes ('Source: ward')"),
    "code fence": (f"```csv\n{CLEAN}```\n", "above the table"),
}


@pytest.mark.parametrize(("content", "told"), FORMS.values(), ids=FORMS)
def test_a_form_reads_as_the_clean_file(table_of, content, told):
    frame = table_of(content)
    assert frame.to_dict("list") == TABLE
    assert told is None or told in "\n".join(frame.attrs["guesses"])


def test_a_clean_file_needs_no_guess(table_of):
    assert table_of(CLEAN).attrs["guesses"] == []


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Пациент выписан домой в хорошем состоянии после лечения"),
        ("cp932", "患者は治療の後、良い状態で退院しました"),
        ("cp1252", "Le patient âgé a été libéré très tôt après sa dernière opération"),
        *(("cp1252", text) for text in ("Zoë", "5 µg or less", "about £5", "©", "naïve", "m²")),
        ("cp1252", "Señora Müller paid €5 – “à la carte”"),
    ],
)
@pytest.mark.parametrize("rows", [1, 40, 150])
def test_windows_code_pages(table_of, encoding, text, rows):
    assert set(table_of(("note,n\n" + f"{text},1\n" * rows).encode(encoding))["note"]) == {text}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("size, in cm, dry\tkind\n1\ta\n2\tb\n", {}, {"size, in cm, dry": [1, 2], "kind": ["a", "b"]}),
        ("1,5;2,5\n3,5;4,25\n", {}, {"column_1": [1.5, 3.5], "column_2": [2.5, 4.25]}),
        ('t,n\n"a,b\n""c""",1\n', {}, {"t": ['a,b\n"c"'], "n": [1]}),
        ('t,n\n"say \\"hi\\", ok",1\n', {}, {"t": ['say "hi", ok'], "n": [1]}),
        (
            't,n\n"a \\"b\\", c",1\nC:\\data,2\n"x\\\\y",3\n',
            {},
            {"t": ['a "b", c', "C:\\data", "x\\y"], "n": [1, 2, 3]},
        ),
        ('t\tn\n"open\t1\n"Up" is fun\t2\n', {}, {"t": ['"open', '"Up" is fun'], "n": [1, 2]}),
        ('t,n\n"a",1\n', {"quotes": False}, {"t": ['"a"'], "n": [1]}),
        ("note\nred, old\nblue\ntan\n", {}, {"note": ["red, old", "blue", "tan"]}),
        ("note\nred, old\nblue, new\n", {}, {"note": ["red, old", "blue, new"]}),
        ("An export\n\nname,kind\nZoë,cat\n", {}, {"name": ["Zoë"], "kind": ["cat"]}),
        ("An export\r\n\r\nname;kind\r\nZoë;cat\r\n", {}, {"name": ["Zoë"], "kind": ["cat"]}),
        ('An export\n"name","kind"\n"Zoë","cat"\n', {}, {"name": ["Zoë"], "kind": ["cat"]}),
        ("An export\nname\tkind\nZoë\tcat\n", {}, {"name": ["Zoë"], "kind": ["cat"]}),
        ("x\n1,5\n2,5\n", {"separator": "none"}, {"x": [1.5, 2.5]}),
        ("0,1,kind\n0.5,1.5,a\n", {}, {"0": [0.5], "1": [1.5], "kind": ["a"]}),
        ("land,2019,2020\nPeru,5,9\n", {}, {"land": ["Peru"], "2019": [5], "2020": [9]}),
        ("0,1\n1,1\n0,0\n", {}, {"column_1": [0, 1, 0], "column_2": [1, 1, 0]}),
        ("land,2020,2010\nPeru,5,9\n", {}, {"land": ["Peru"], "2020": [5], "2010": [9]}),
        (",0\n0,5\n1,7\n", {}, {"column_1": [0, 1], "0": [5, 7]}),
        ("# Group,name\nu,a\nv,b\n", {}, {"# Group": ["u", "v"], "name": ["a", "b"]}),
        ("x y\n1.5 2\n10 200\n", {}, {"x": [1.5, 10], "y": [2, 200]}),
        ("y,n\n1,2\n", {}, {"y": [1], "n": [2]}),
        ("a,p\nb,q\na,q\n", {}, {"column_1": list("aba"), "column_2": list("pqq")}),
        ("a,b\nc,d\n", {"header": False}, {"column_1": ["a", "c"], "column_2": ["b", "d"]}),
        ("5,7\n1,2\n", {"header": True}, {"5": [1], "7": [2]}),
        ("a,b\n1,2\n", {"names": ["p", "q"]}, {"p": [1], "q": [2]}),
        ("1,2\n", {"names": ["p", "q"]}, {"p": [1], "q": [2]}),
        (",t\n0,a\n1,b\n", {}, {"column_1": [0, 1], "t": ["a", "b"]}),
        ("7,8\n\na,b\n1,2\n", {"skip_rows": 2}, {"a": [1], "b": [2]}),
        ("firm,n\nBP,1\nEni,2\nTotal,9\n", {}, {"firm": ["BP", "Eni", "Total"], "n": [1, 2, 9]}),
        ("k,n\na,1\nb,2\nSum,3\n", {"totals": False}, {"k": ["a", "b", "Sum"], "n": [1, 2, 3]}),
        ("k,n\na,1\nall,1\n", {"totals": True}, {"k": ["a"], "n": [1]}),
        ("k,n\nł,1\n".encode("cp1250"), {"encoding": "cp1250"}, {"k": ["ł"], "n": [1]}),
        ("Zip Code,n\n12,1\n", {"types": {"zip_code": "text"}}, {"Zip Code": ["12"], "n": [1]}),
    ],
)
def test_close_calls_and_the_options_that_settle_them(table_of, content, options, expected):
    assert table_of(content, **options).to_dict("list") == expected


@pytest.mark.parametrize(
    "lines",
    [
        ["Great", "Awful", "", "Good food, bad service", "Cheap, but slow"],
        ["Good food, bad service", "", "Cheap, but slow"],
        ["", "Good food, bad service", "", "Cheap, but slow"],
        ["Good food\t", "Cheap\t"],
        ['["a","b"]', '["c","d"]'],
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_name_of_a_lone_column_of_sentences_is_no_title(table_of, lines, line_end):
    frame = table_of(line_end.join(["review", *lines, ""]))
    assert list(frame) == ["review"]
    assert frame["review"].dropna().tolist() == [line.strip() for line in lines if line]


def test_an_empty_line_of_a_single_column_is_a_row(table_of):
    assert table_of("x\n1\n\n3\n\n")["x"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no rows"),
        ("a,b\n", {}, "no rows"),
        ("a,b\n1,2\n3\n", {}, "Line 3 .* 1 cell where"),
        ("a,b\n1,2\nlost\n3,4\n", {}, "Line 3 .* 1 cell where"),
        ("a,b,c\n#1,1,2\n#2,3\n#3,5,6\n", {}, "Line 3 .* 2 cells"),
        ("a,b\n<LOD,\n1,2\n3,4\n", {}, "'<LOD' at line 2"),
        ("a,b\n1,2\n3,4,5\n", {}, "Line 3 .* 3 cells"),
        ("a,b\nr1,1,2\nr2,3,4\n", {}, "Line 2 .* 3 cells"),
        ("a,b,c\n1,2\n3,4\n5,6\n", {}, "Line 2 .* 2 cells"),
        ('"a","b"\n"p","q"\n"r","open\n"s","t"\n', {}, r"quotes in line 3 .* \(--no-quotes\)"),
        ('t\tn\n"open\t1\nshut"\t2\n', {}, "is a row if its quotes are text"),
        ("a,b\n1,2\n", {"names": ["p", "p"]}, "repeats 'p'"),
        ("x\n1,5\n2,5\n", {}, r"\(--separator none\)"),
        ("a,7,3\n1,2,3\n4,5,6\n", {}, r"names or data. Give header=True \(--header\)"),
        ("n,k\n1,éé\n2,".encode() + b"\xe9\n", {"encoding": "utf-8"}, "Line 3 .* not utf-8"),
        ('a,b\n"p" ,"q"\n"r" ,"s"\n', {}, "quotes in line 2"),
        (bytes(range(256)), {}, "not .*text"),
        ("a,b\n1,2\n", {"names": ["p"]}, "1 names, but .* 2 columns"),
        ("age,b\n1,2\n", {"types": {"agee": "text"}}, "Did you mean 'age'"),
        ("a\n1\n", {"header": 0}, "True or False"),
        ("a\n1\n", {"separator": "::"}, "one ASCII character"),
        ("a\n1\n", {"encoding": "hex"}, "no known encoding"),
    ],
)
def test_a_bad_or_ambiguous_file_is_explained(table_of, content, options, message):
    with pytest.raises(UnspurError, match=message):
        table_of(content, **options)


def test_a_stray_value_is_placed_by_its_line_in_the_file(table_of):
    rows = "".join(f"t,{number}.5\n" for number in range(30))
    with pytest.raises(UnspurError, match="'oops' at line 37 of"):
        table_of(f'Title\n\nt,x\n"two\nlines",1\n\n{rows}t,oops\n')


@pytest.mark.parametrize("encoding", ["utf-32", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", [CLEAN, CLEAN.replace("ë", "e")])
def test_a_rare_encoding_is_asked_for(table_of, encoding, text):
    with pytest.raises(UnspurError, match=r"\(--encoding\)"):
        table_of(text.encode(encoding))
    assert table_of(text.encode(encoding), encoding=encoding)["dose"].tolist() == TABLE["dose"]


@pytest.mark.parametrize(
    ("encoding", "towns"),
    [
        ("cp932", ["東京都", "大阪府", "北海道"]),
        ("cp1251", ["Москва", "Казань", "Пермь"]),
        ("gb18030", ["北京市", "上海市", "广州市"]),
        ("cp949", ["서울", "부산", "대구"]),
        ("cp1252", ["£5", "£7", "£9"]),
    ],
)
def test_a_code_page_is_found_among_english_words_and_far_down(table_of, encoding, towns):
    rows = [f"{row},Private,Never-married,{town}" for row, town in enumerate(["none"] * 40_000 + towns * 100)]
    frame = table_of("\n".join(["id,work,status,town", *rows]).encode(encoding), types={"town": "text"})
    assert frame["town"].tolist()[-3:] == towns
    assert f"as {encoding} text" in frame.attrs["guesses"][0]


def test_a_header_of_several_lines_and_a_title_with_separators(table_of):
    frame = table_of('Doses, May, 2024\n"dose\n(mg)",ward\n1.5,a\n2,b\n')
    assert frame.to_dict("list") == {"dose (mg)": [1.5, 2], "ward": ["a", "b"]}


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("a,b\n-Inf,NA\n20,0.5\n21,1.5\n", ""),
        ("a,b,c\n-,-,\n20,0.5,u\n21,1.5,v\n", ""),
        ("g,x,c\ngood,0.5,u\npoor,1.2,v\naverage,0.3,\n", "Kept line 4"),
        (CLEAN + ",103,7.75\n", "may hold totals"),
        ("g,y\n" + "a,-1\na,1\n" * 501 + ",11\n", "may hold totals"),
    ],
    ids=range(5),
)
def test_a_row_that_only_resembles_units_or_totals_is_kept(table_of, content, note):
    frame = table_of(content)
    assert len(frame) == content.count("\n") - 1 and note in "".join(frame.attrs["guesses"])


def test_one_western_letter_far_down(table_of):
    rows = "".join(f"{row},1.25,g1,3\n" for row in range(120_000))
    assert table_of(f"id,x,g,k\n{rows}1,2.5,Zoë,3\n".encode("cp1252"))["g"].iloc[-1] == "Zoë"


@pytest.mark.parametrize("price", ["£{}.50", "€{}", "{} €"])
def test_prices_from_a_western_spreadsheet(table_of, price):
    rows = "".join(f"{row},{price.format(row)},ill\n" for row in range(1, 300))
    assert table_of(f"age,price,y\n{rows}".encode("cp1252"))["price"].astype(int).tolist() == list(
        range(1, 300)
    )
