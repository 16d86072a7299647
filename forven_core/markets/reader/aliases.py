"""What columns are called. Each list is in order of preference, spelled as `key` spells it."""

import re


def key(name: str) -> str:
    """Letters and digits in lower case, less any unit in brackets or numbering: `1. Open (USD)` is `open`."""
    return re.sub(r"^\d\. |\(.*?\)|\[.*?\]|[\W_]", "", name[:200].casefold())


def _spellings(words: str) -> tuple[str, ...]:
    return tuple(words.split())


# Some vendors call the close's time "timestamp", so a name that says "open" comes first.
MOMENT = _spellings(
    "opentime timeopen starttime timestart timeperiodstart opentimestamp timestamp datetime unix "
    "unixtimestamp unixtime epoch ts mts t gmttime utctime timeutc dateutc localtime fundingtime calctime "
    "createdat executedat tradetime filltime snappedat"
)
END = _spellings(
    "closetime timeclose closingtime closetimestamp closets endtime timeend endtimestamp endts end "
    "timeperiodend periodend endperiodts"
)
DATE = _spellings("date day tradedate observationdate dtyyyymmdd datum fecha data 日期 日付 날짜 дата")
CLOCK = _spellings("time zeit uhrzeit heure hora 时间 время")
OPEN = _spellings(
    "open o openprice priceopen first eröffnung eröffn ouverture ouv apertura abertura 开盘 始値"
)
HIGH = _spellings("high h highprice pricehigh max hoch plushaut haut máximo máxima 最高 高値")
LOW = _spellings("low l lowprice pricelow min tief plusbas bas mínimo mínima 最低 安値")
CLOSE = _spellings(
    "close c closeprice priceclose closelast last lastprice schluss schlusskurs zuletzt clôture dernier "
    "cierre último fechamento 收盘 終値 price settle"
)
VOLUME = _spellings(
    "basevolume volumebase baseassetvolume volumefrom realvolume volume vol v volumen volumetraded "
    "totalvolume sharestraded 成交量 出来高"
)
TICK_VOLUME = _spellings("tickvolume tickvol ticks tickcount")
QUOTE_VOLUME = _spellings(
    "quotevolume quoteassetvolume volumequote volumeto quotevol turnover dollarvolume 成交额"
)
AMOUNT = _spellings("amount quantity qty size")  # units for some vendors, and their value for others
MARKET = _spellings("market marketticker symbol ticker pair product productid instrument contract coin")

CHANCE = _spellings("p yesprice probability chance")
PRICE = (*CHANCE, "price", "close", "last", "lastprice")
RESOLUTION = _spellings("resolution result settlement")
FUNDING = _spellings("fundingrate lastfundingrate funding")
KNOWN_AT = _spellings("knownat announced announcedat published publishedat releasedate releasetime")
SCHEDULED = _spellings("scheduled")

SIDE = _spellings("side direction buysell dir action type")
FILL_PRICE = _spellings("price fillprice tradeprice execprice avgprice averageprice px")
QUANTITY = _spellings("executed filled quantity qty size sz vol amount volume shares")
FEE = _spellings("fee fees commission tradingfee")
FEE_ASSET = _spellings("feecoin feeasset feecurrency feeccy feetoken commissionasset pricefeetotalunit")

HEADINGS = frozenset(
    (*MOMENT, *DATE, *CLOCK, *OPEN, *HIGH, *LOW, *CLOSE, *VOLUME, *PRICE, *FUNDING, *QUANTITY, *FEE)
)
