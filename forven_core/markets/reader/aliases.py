"""What columns are called. Each list is in order of preference, spelled as `key` spells it."""

import re


def key(name: str) -> str:
    """Letters and digits in lower case, less any unit in brackets or numbering: `1. Open (USD)` is `open`."""
    return re.sub(r"^\d\. |\(.*?\)|\[.*?\]|[\W_]", "", name[:200].casefold())


def is_ticker(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Z]{1,4}", name))


def _spellings(words: str) -> tuple[str, ...]:
    return tuple(words.split())


# Some vendors call the close's time "timestamp", so a name that says "open" comes first.
MOMENT = _spellings(
    "opentime timeopen starttime timestart timeperiodstart opentimestamp timestamp datetime unix "
    "unixtimestamp unixtime epoch ts mts t gmttime utctime timeutc dateutc localtime fundingtime calctime "
    "createdat executedat tradetime transacttime filltime snappedat"
)
END = _spellings(
    "closetime timeclose closingtime closetimestamp closets endtime timeend endtimestamp endts end "
    "timeperiodend periodend endperiodts"
)
DATE = _spellings("date dates day tradedate observationdate dtyyyymmdd datum fecha data 日期 日付 날짜 дата")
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
ADJUSTED = _spellings("adjclose adjustedclose closeadj adjusted")
REAL_PRICE = _spellings(
    "realprice contractprice unadjustedprice unadjustedclose unadjusted unadjclose rawprice rawclose price settle"
)
BASE_VOLUME = _spellings(
    "basevolume volumebase baseassetvolume volumefrom realvolume sharestraded totaltradequantity "
    "totaltradedquantity"
)
VOLUME = (*BASE_VOLUME, *_spellings("volume vol v volumen volumetraded totalvolume 成交量 出来高"))
TICK_VOLUME = _spellings("tickvolume tickvol ticks tickcount tickqty")
QUOTE_VOLUME = _spellings(
    "quotevolume quoteassetvolume volumequote volumeto quotevol turnover dollarvolume 成交额"
)
SIZE = _spellings("size quantity qty")  # of one trade
MARKET = _spellings(
    "market marketticker symbol ticker pair product productid instrument contract coin code asset stock name"
)

CHANCE = _spellings("p yesprice probability chance")
RESOLUTION = _spellings("resolution result settlement")
FUNDING = _spellings("fundingrate lastfundingrate funding")
KNOWN_AT = _spellings("knownat announced announcedat published publishedat releasedate releasetime")
SCHEDULED = _spellings("scheduled")

PUBLISHED = (
    *KNOWN_AT,
    *_spellings("pubdate publisheddate publishdate publishtime timepublished publishedutc"),
)
HEADLINE = _spellings("headline title headlines news text")

QUOTE_TIME = _spellings("quotedatetime quotetime quotedate datadate")
UNDERLYING = _spellings("underlying underlyingsymbol actsymbol")

SIDE = _spellings("side direction buysell dir action type")
FILL_PRICE = _spellings(
    "price fillprice filledprice tradeprice tradingprice execprice avgprice averageprice lastpx px"
)
QUANTITY = _spellings("executed filled lastqty quantity qty size sz vol amount volume shares")
FEE = _spellings("fee fees commission tradingfee feepaid")
FEE_ASSET = _spellings("feecoin feeasset feecurrency feeccy feetoken commissionasset pricefeetotalunit")

HEADINGS = frozenset(
    (
        *MOMENT,
        *DATE,
        *CLOCK,
        *OPEN,
        *HIGH,
        *LOW,
        *CLOSE,
        *VOLUME,
        *CHANCE,
        *FUNDING,
        *QUANTITY,
        *FEE,
        *QUOTE_TIME,
    )
)
TIMES = (*MOMENT, *DATE, *END)
LABELS = frozenset((*MARKET, *RESOLUTION))

ANY_VOLUME = (*VOLUME, *QUOTE_VOLUME, *TICK_VOLUME)
VOLUME_ROLES = ("volume", "quote_volume", "tick_volume")
# What `--columns` can call a column, and the headings that no other column then counts under.
ROLES = {
    "timestamp": TIMES,
    "date": TIMES,
    "time": (*MOMENT, *CLOCK, *END),
    "close_time": (*TIMES, *CLOCK),
    "symbol": MARKET,
    "open": OPEN,
    "high": HIGH,
    "low": LOW,
    "close": (*CLOSE, *ADJUSTED),
    "adj_close": ADJUSTED,
    "real_price": REAL_PRICE[:1],
    **dict.fromkeys(VOLUME_ROLES, ANY_VOLUME),
    "price": (*CLOSE, *ADJUSTED, *CHANCE, *FILL_PRICE),
    "funding_rate": FUNDING,
    "resolution": RESOLUTION,
    "value": ("value", *FUNDING),
    "known_at": KNOWN_AT,
    "scheduled": SCHEDULED,
    "side": SIDE,
    "quantity": QUANTITY,
    "fee": FEE,
    "fee_asset": FEE_ASSET,
    "headline": HEADLINE,
    "expiry": _spellings("expiry expiration expirationdate expirydate expiredate exdate"),
    "right": _spellings("right optiontype callput putcall cpflag type"),
    "strike": _spellings("strike strikeprice"),
    "underlying_price": _spellings("underlyingprice underlyinglast activeunderlyingprice stockprice spot"),
    "bid": _spellings("bid bidprice bestbid"),
    "ask": _spellings("ask askprice bestask bestoffer offer"),
}
