# Turns lines of "row|column|number" into a Markdown table, with rows and columns in the order that they first come.
# `corner` heads the rows.
# A cell is the mean and its 95% interval; with -v how=median, the median and the range.
BEGIN {
    FS = "|"
    split("12.706 4.303 3.182 2.776 2.571 2.447 2.365 2.306 2.262", t95, " ") # Student's, by degrees of freedom
    number = "%." digits "f"
}
{
    if (!($1 in known_row)) known_row[row[++rows] = $1]
    if (!($2 in known_column)) known_column[column[++columns] = $2]
    for (i = ++count[$1, $2]; i > 1 && x[$1, $2, i - 1] > $3 + 0; i--) x[$1, $2, i] = x[$1, $2, i - 1]
    x[$1, $2, i] = $3 + 0
}
function cell(key, n, i, mean, squares) {
    if (!(n = count[key])) return ""
    if (n == 1) return sprintf(number, x[key, 1])
    if (how == "median")
        return sprintf(number " (" number " to " number ")", (x[key, int((n + 1) / 2)] + x[key, int(n / 2) + 1]) / 2,
                       x[key, 1], x[key, n])
    for (i = 1; i <= n; i++) mean += x[key, i] / n
    for (i = 1; i <= n; i++) squares += (x[key, i] - mean) ^ 2
    return sprintf(number " ± " number, mean, t95[n > 10 ? 9 : n - 1] * sqrt(squares / (n - 1) / n))
}
END {
    line = "| " corner " |"
    rule = "|---|"
    for (c = 1; c <= columns; c++) {
        line = line " " column[c] " |"
        rule = rule "---|"
    }
    print line "\n" rule
    for (r = 1; r <= rows; r++) {
        line = "| " row[r] " |"
        for (c = 1; c <= columns; c++) line = line " " cell(row[r] SUBSEP column[c]) " |"
        print line
    }
}
