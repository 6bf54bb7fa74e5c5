"""Phrases as models write them, each with what it must say to a reader."""

LITERAL = [
    # Arithmetic
    *["12*5*3 = 180", "2**8 + 3**2", "a*b*c", "x**2 + y**2", "(a+b)*(c+d)*(e+f)", "3 * 4 * 5", "10**-3 or 2**(n+1)"],
    *["a[i]*b[j]*c[k]", "x*(y+1)*z", "π*r**2 + α*β", "width*height*depth", "长*宽*高", "3*4米*5米", "n**k**m"],
    # Globs
    *["*.py and *.js", "src/*.py, tests/*.py", "**/*.ts or **/*.tsx", "src/**/a and lib/**/b", "**/node_modules/**"],
    *["*.* and *.tar.*", "test_*.py and *_test.go", "*test*.log", "*/5 * * * *", "/var/*/log/*/x", "*.{js,ts}"],
    # Identifiers and code
    *["__init__.py", 'if __name__ == "__main__":', "__str__ and __repr__", "self.__x and obj.__dict__", "__FILE__"],
    *["snake_case_name", "_private_name_", "f(*args, **kwargs)", "*args and **kwargs", "a__b__c"],
    *["print(*xs) and COUNT(*)", "int* a, int* b", "/* note */", "-*- coding: utf-8 -*-", "A* and D*"],
    *['"*" or "*"', "handlers[name](event)", "grid[i][j](x)", "List<int> and <div>", "a || b || c", "~/a and ~/b"],
    # Windows paths
    *[r"C:\Users\sam\.ssh\id_ed25519", r"\\server\share\_old", r"C:\logs\*.txt", r"D:\_a\_b", r"%APPDATA%\.cache"],
    *[r"C:\$Recycle.Bin\x", r"..\..\src", r"C:\Program Files (x86)\[old]", r"$env:TEMP\a\$name", r"C:\tmp\#1"],
    # Regular expressions
    *[r"^\d+\.\d*$", r"^\(\d{3}\) \d{3}-\d{4}$", "^a.*b.*$", "[a-z]*[0-9]*", r"\s*(\w+)\s*", r"\[.*?\]"],
    r"example\.com",
    *["[a-z](foo|bar)", r"s/\(a\)/\1/", r"\$\d+\.\d{2}", r"(a|b)*c(d)*", r"\\ and \n", r"find . \( -name a \)"],
    # Prices and variables
    *["$5 and $10", "$5-$10", "from $1,200.50 to $3k", "5$ or 10$", "US$5 or A$7", "$5/$8", "$ 5 a $ 10", "$5+$3=$8"],
    *["$HOME/$USER", "$PATH:$HOME", "${a}${b}", "$(pwd)/$(id)", "$$ to $$$", "$a = $b + $c;", "价格$5，运费$3"],
    *["$2M. R$ 10", "$5 (R$ 25)", "$ and $ signs", "=SUM($A$1:$B$2)"],
    # Others
    *["sk-****abcd and sk-****wxyz", "***-**-1234", "j***e@mail.org", "f**k that s**t", "name ____ date ____"],
    *[r"¯\_(ツ)_/¯", "the <br> tag", "use <details> here", "AT&T &notreal; R&D", "1~2 or 3~4", "[1] and [0, 1)"],
]  # fmt: skip

ALONE = ["char *p, *q", "_id and _rev"]
"""These stay literal unless a later word in their paragraph ends in the same sign."""

EMPHASIS = [
    ("**bold**, *slanted* and _slanted_", "<b>bold</b>, <i>slanted</i> and <i>slanted</i>"),
    ("__two words__ or __Note__", "<b>two words</b> or <b>Note</b>"),
    ("***both*** ~~gone~~", "<i><b>both</b></i> <s>gone</s>"),
    ("**a *b* c** **_d_**", "<b>a <i>b</i> c</b> <b><i>d</i></b>"),
    ("**Note:**text", "<b>Note:</b>text"),
    ("**S**pecific, un**believ**able", "<b>S</b>pecific, un<b>believ</b>able"),
    ("**yes**/**no** and *in*/*out*", "<b>yes</b>/<b>no</b> and <i>in</i>/<i>out</i>"),
    ("(*optional*) *(really)* “*so*”", "(<i>optional</i>) <i>(really)</i> “<i>so</i>”"),
    ("**12*5*3 = 180**", "<b>12*5*3 = 180</b>"),
    ("**2**8 = 256**", "<b>2**8 = 256</b>"),
    ("**__init__** and **.env** and **/help**", "<b>__init__</b> and <b>.env</b> and <b>/help</b>"),
    ("**$5** or **$10**", "<b>$5</b> or <b>$10</b>"),
    ("*n*-gram, *Dune*'s end—*now*.", "<i>n</i>-gram, <i>Dune</i>'s end—<i>now</i>."),
    ("**温度：**二十度", "<b>温度：</b>二十度"),
    ("これは**「最優先」**の作業", "これは<b>「最優先」</b>の作業"),
    ("**API(인터페이스)**를 쓴다", "<b>API(인터페이스)</b>를 쓴다"),
    ('他说**"好"**就走，**价格：**100元', '他说<b>"好"</b>就走，<b>价格：</b>100元'),
    ("用Python**很好**，**50%**的人", "用Python<b>很好</b>，<b>50%</b>的人"),
    ("他~~（错了）~~对，*「注」*です", "他<s>（错了）</s>对，<i>「注」</i>です"),
    ("**Важно:** это *так*", "<b>Важно:</b> это <i>так</i>"),
    (r"\*not\* my\_name \$5 \[1\]", "*not* my_name $5 [1]"),
]
"""With the HTML that Telegram gets."""

SIMPLE_FORMULAS = [
    (r"$\rightarrow$", "→"),
    (r"\(t \ge 5\)", "t ≥ 5"),
    (r"$ E = mc^2 $", "E = mc²"),
    (r"$$a_1 + a_{n-1}$$", "a₁ + aₙ₋₁"),
    (r"\[ 2 \times 10^{-3} \]", "2 × 10⁻³"),
    (r"$\hat{y}_{i} = \bar{x}_{j}$", "ŷᵢ = x̄ⱼ"),
    (r"$x = \frac{-b \pm \sqrt{b^2-4ac}}{2a}$", "x = (−b ± √(b² − 4ac))/(2a)"),
    (r"$\frac{1}{2}mv^2$", "(1/2)mv²"),
    (r"$a \div \frac{1}{2}$", "a ÷ (1/2)"),
    (r"$\sqrt{2}x$", "√(2)x"),
    (r"$\sin\theta + \cos(x)$", "sin θ + cos(x)"),
    (r"$\sum_{i=1}^n i$", "∑ᵢ₌₁ⁿ i"),
    (r"$90^\circ$", "90°"),
    (r"$5\,\text{kg}$", "5 kg"),
    (r"$x = 50% + y$", "x = 50% + y"),
    (r"$a*b*c$", "a ∗ b ∗ c"),
    (r"$2x + 3y = 5$", "2x + 3y = 5"),
    (r"$1,000 + \sqrt{x^2}$", "1,000 + √(x²)"),
    (r"$n$th", "nth"),
    (r"$\boxed{42}$", "42"),
    (r"$f(x, y) \in \mathbb{R}$", "f(x, y) ∈ ℝ"),
]

HARD_FORMULAS = [
    r"e^{i\pi} + 1 = 0",
    r"2\frac{1}{2}",
    r"x^{a^b}",
    r"\binom{n}{k}",
    r"\lim_{x \to 0} f(x)",
    r"\overline{AB}",
    r"\begin{pmatrix} 1 & 0 \\ 0 & 1 \end{pmatrix}",
    r"a = 1 \\ b = 2",
    r"\cancel{x} y",
    r"\ce{H2O}",
    r"x \phantom{y}",
    r"\frac{a}{",
]
"""Unicode could not show these without doubt."""
