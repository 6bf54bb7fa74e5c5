import pytest

from gateway.tools.readable import readable


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<table><tr><td><td>Q1<td>Q2<tr><td>Tea<td><td>4</table>", " | Q1 | Q2\nTea |  | 4"),
        ("<table><tr><td><p>one</p><p>two</p></td><td><p>a|b</p></td></tr></table>", "one<br>two | a\\|b"),
        ("<table><tr><td rowspan=2>a<td colspan=2>b<td>c<tr><td>d<td>e<tr><td>f", "a | b |  | c\n | d | e\nf"),
        ("<table><tr><td>menu<td><table><tr><td>a<td>b</table></table>", "menu\na | b"),
        ("<table><tr><td>1<td><pre>if x:\n  y</pre></table>", "1\nif x:\n  y"),
        ("<table><tr><td colspan=999999999>a<td colspan=wide>b</table>", "a" + " | " * 100 + "b"),
        ("<ol start=3><li>a<ul><li>b</ul><li>c</ol>", "3. a\n  - b\n4. c"),
        ("10<sup>6</sup> m", "10^6 m"),
    ],
    ids=["empty-cells", "paragraphs", "spans", "nested", "code", "odd-spans", "lists", "powers"],
)
def test_structure_that_carries_meaning_is_kept(html, text):
    assert readable(html, "") == text
