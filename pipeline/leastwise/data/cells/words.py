"""Regular expressions for the words that stand in place of a number. They suit both RE2 and `re`."""

_LIMIT = r"((the |lower |upper )*(detection|quanti\w+|reporting|limit|range|threshold)|[lu]?lo[dq]\b|[mr]?dl\b)"
CENSORED = (  # The value lies beyond what could be measured.
    r"(?i:b\.?[dqr]\.?l\.?|[ab]lo?[dq]|aql|[lu]?lo[dq]|mdl|lld|n\.?[dq]\.?|tn[td]c|tmtc|oor|ovr|tr\.?|traces?|censored"
    r"|(not|non|un)[- ]?(detect|quantif|measurabl)\w*|too (low|high|small|large|few|many|numerous).*|saturated"
    rf"|(below|under|above|over|beyond|exceeds|out of|(less|greater) than) ?{_LIMIT}.*|off[- ]scale|(over|under)flow"
    r"|n\.n\.|nicht nachweisbar|spuren|no detect(ado|able)|non d[ée]tect[ée]|未检出|未検出|不検出|検出限界.*)"
)
NONRESPONSE = (  # The value was not given or not recorded.
    r"(?i:(.*[^a-z])?(refus\w*|declined?|(don.?t|do not|does not|doesn.?t) (know|apply|remember)|(can.?t|cannot) \w+"
    r"|dk|rf|na|nap|iap|nr|ns|niu|n/a|unk(nown)?|unsure|missing|inap\w*|invalid"
    r"|skip\w*|blank|omitted|pending|tb[acd]|err(or)?|no (answer|response|reply|data|opinion|information)"
    r"|suppressed|withheld|confidential|unavailable|fail\w*|absent|lost|(prefer|rather) not"
    r"|not (sure|known|applicable|available|asked|answered|ascertained|stated|reported|recorded|measured|given|provided"
    r"|specified|collected|tested|done|in universe)"
    r"|non-?response|keine angabe|wei(ß|ss) nicht|verweigert|trifft nicht zu"
    r"|ne sait pas|nsp|sans r[ée]ponse|no sabe|no contesta|ns/nc|não sabe|non sa|weet niet|geen antwoord)([^a-z].*)?"
    r"|.*(拒绝|不知道|不适用|無回答|わからない).*)"
)
_UNIT = r"([kcmµμ]?[glm]|[hsd]|(?i:k[gmw]|[cm]m|ml|ft|in|lbs?|oz|mph|(min|sec|hr|yr|wk|hour|day|week|month|year)s?))"
NUMBER_FIRST = r"([-+]?[$€£¥₹]? ?\d.*)"
QUALIFIED = (  # A number with more to it than a unit: an approximation, an uncertainty, a scale, or a second number
    r"(?i:([~≈∼±▲△▼]|(approx(imately)?|about|around|ca|circa|est)\.?) ?\D?\d.*|\D?[\d.,]+ ?(±|\+/?-) ?[\d.,]+.*"
    r"|[$€£¥₹] ?\d[\d.,]* ?[a-z/(][^\d]*|-?\d+[.,]\d+ ?[^\d\s.,:/-][^\d]{0,20}"
    r"|\d+ ?° ?\d+ ?['′].*|\d+ ?m ?\d\d|\d{1,3}/\d{3}"
    r"|-?\d+\.\d+ ?([x×*/(]|(out )?of |d[-+]|\d\d\^).*|\d[\d.,]* ?(¢|/-|\([\d.,]+ ?%\))"
    r"|[$€£¥₹] ?\d[\d.,]*[km]? ?(-|–|to) ?[$€£¥₹]? ?\d.*)"
    rf"|\d[\d.,]*[^\d.,]{{1,12}}\d[\d.,:]* ?{_UNIT}\d?|\d[\d.,]* ?{_UNIT}[ (/:]+\d.{{0,15}}"
    rf"|{_UNIT}\.? \d+[.,]\d+"
)
