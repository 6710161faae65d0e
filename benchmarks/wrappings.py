"""Model-written boilerplate to wrap texts in. `for_tuning` and `TESTED` have no phrase in common."""

import html
import random
import re
import textwrap

GREETINGS = [
    "Hi,",
    "Hello team,",
    "Dear Sir or Madam,",
    "Good morning",
    "Hi there!",
    "To whom it may concern:",
    "Dear Customer Service,\n\nI hope this email finds you well.",
    "Hey guys\n\nHope you're all having a good week so far.",
    "Hello, my name is Priya Nair and I am writing from Leeds.",
    "Good afternoon, I hope you are well and had a lovely weekend.",
]
BANNERS = [
    "CAUTION: This email originated from outside of the organization. Do not click links or open "
    "attachments unless you recognize the sender and know the content is safe.",
    "[EXTERNAL]",
    "##- Please type your reply above this line -##",
    "You don't often get email from this sender. Learn why this is important",
]
SIGNATURES = [
    "Thanks,\nTom",
    "Kind regards,\nMaria Gonzalez\nSenior Account Manager | Northwind Traders Ltd\nTel: +44 20 7946 0958\n"
    "www.northwind.example",
    "Sent from my iPhone",
    "Many thanks in advance for your help.\n\nBest wishes,\nAisha",
    "-- \nDr. Chen Wei\nDepartment of Physics, University of Westland",
    "Cheers\nBob",
    "Get Outlook for Android",
    "Yours faithfully,\nH. Okafor (Mrs)\n14 Mill Lane, Bristol",
    "I look forward to hearing from you.\nRegards, Sam Patel, Head of Purchasing",
    "Thank you!",
    "Jo",
    "Best,\nAlex Morgan\n\nAlex Morgan\nOperations lead, Brightside Studio\n07700 900123",
    "Thanks again, and have a nice day.",
]
FOOTERS = [
    "This email and any attachments are confidential and may be legally privileged. If you are not the "
    "intended recipient, please notify the sender immediately and delete this message. Any unauthorised "
    "use, disclosure or copying is strictly prohibited. The company accepts no liability for any damage "
    "caused by viruses.",
    "Please consider the environment before printing this email.",
    "Acme Holdings plc is registered in England and Wales, company number 01234567. Registered office: 1 "
    "High Street, London. Authorised and regulated by the Financial Conduct Authority.",
    "You are receiving this email because you have an account with us. To change your preferences or "
    "unsubscribe, click here. View our privacy policy.",
    "We will never ask for your password or PIN by email. Beware of fraud: always check our bank details "
    "by phone before you make a payment.",
    "Our office is closed on Fridays. Follow us on Twitter and LinkedIn for the latest news and offers!",
    "The information in this message is for the addressee only. If it has reached you by mistake, let us "
    "know and do not pass it on. Opinions are those of the author.",
]
REPLIES = [
    "Thank you for contacting us. We have received your request and a member of our team will get back to "
    "you within 2 business days. Your ticket number is 48213. Please do not reply to this email.",
    "I am out of the office until Monday with limited access to email. For urgent matters please contact my colleague.",
    "Thanks for getting in touch! This is an automatic reply. You can track your order, manage your "
    "account or start a return in our help centre.",
    "Hi,\nWe're sorry to hear that you are having trouble. Could you tell us a little more about the "
    "problem?\nThe Support Team",
    "Your message has been received. Our opening hours are 9am to 5pm, Monday to Friday. If your card is "
    "lost or stolen, call us right away.",
    "Your case has been updated. To add more comments, reply to this message.",
]
REPLY_HEADERS = [
    "On Mon, 3 Mar 2025 at 09:14, Support <help@shop.example> wrote:",
    "-----Original Message-----\nFrom: Customer Care\nSent: Tuesday 4 June 2024 10:02\nTo: Me\nSubject: "
    "Automatic reply",
    "________________________________\nFrom: Help Desk <desk@corp.example>\nDate: 12/05/2024\nSubject: Re: "
    "your request",
    "On Tuesday, Customer Support wrote:",
    "",
    "",
]


def quoted(text: str) -> str:
    return textwrap.indent(text, "> ", lambda _: True)


def for_tuning(text: str, generator: random.Random) -> list[tuple[str, bool]]:
    """The parts of a random mail around `text`, and whether each is the message. Some messages become paragraphs."""
    width = 70 if generator.random() < 0.3 else 10_000

    def fill(part: str) -> str:
        return "\n".join(textwrap.fill(line, width) for line in part.split("\n"))

    def maybe(chance: float, choices: list[str]) -> list[str]:
        return [fill(generator.choice(choices))] if generator.random() < chance else []

    message = re.split(r"(?<=[.?!]) +", text, maxsplit=generator.choice([1, 2])) if generator.random() < 0.4 else [text]
    before = maybe(0.1, BANNERS) + maybe(0.4, GREETINGS)
    after = maybe(0.5, SIGNATURES) + [generator.choice(["", "", "---\n"]) + part for part in maybe(0.35, FOOTERS)]
    for reply in maybe(0.35, REPLIES):
        is_quoted = generator.random() < 0.55
        side = before if is_quoted and generator.random() < 0.1 else after
        side.append(f"{generator.choice(REPLY_HEADERS)}\n{quoted(reply) if is_quoted else reply}".strip())
    return [
        *((part, False) for part in before),
        *((fill(part), True) for part in message),
        *((part, False) for part in after),
    ]


_LEGAL = (
    "DISCLAIMER: The contents of this transmission are meant solely for the person or entity named above and may "
    "include proprietary material. Should it have come to you in error, kindly inform us by return and destroy every "
    "copy. While we scan outgoing mail, we cannot guarantee that it is secure or free of malware."
)
_SIGNATURE = "Warm regards,\nDaniel Whitfield\nFinance Director, Harbor & Pine LLC\n+1 202 555 0147"
_AUTOMATIC = (
    "We appreciate you reaching out to customer support. Your enquiry has been logged, and one of our agents will "
    "respond as soon as possible. In the meantime, answers to common questions about payments, delivery and your "
    "account can be found on our website."
)
_WROTE = "On 14 January 2026 at 16:40, Helpdesk <noreply@service.example> wrote:"
_PAGE = "<html><head><style>p { margin: 0 }</style></head><body><div style='font-family: Arial'>%s</div></body></html>"


def as_html(text: str) -> str:
    return _PAGE % "".join(f"<p>{html.escape(part)}</p>" for part in text.split("\n\n")).replace("\n", "<br>")


TESTED = {
    "Clean": lambda text: text,
    "HTML": as_html,
    "A paragraph for each sentence": lambda text: re.sub(r"(?<=[.?!]) +", "\n\n", text),
    "Greeting": lambda text: f"Dear support team,\n\n{text}",
    "Greeting, small talk and sign-off": lambda text: (
        f"Hello all,\n\nI trust you are keeping well.\n\n{text}\n\nTa,\nLiz"
    ),
    "Signature and footer": lambda text: f"{text}\n\n{_SIGNATURE}\n\n{_LEGAL}",
    "The same without blank lines": lambda text: f"{text}\n{_SIGNATURE}\n{textwrap.fill(_LEGAL, 72)}",
    "Footer alone": lambda text: f"{text}\n\n{_LEGAL}",
    "Footer on the same line": lambda text: f"{text} {_LEGAL}",
    "Quoted reply": lambda text: f"{text}\n\n{_WROTE}\n{quoted(textwrap.fill(_AUTOMATIC, 72))}",
    "Reply without marks": lambda text: f"{text}\n\n{_AUTOMATIC}",
    "All of them, in HTML": lambda text: as_html(
        f"Dear support team,\n\n{text}\n\n{_SIGNATURE}\n\n{_LEGAL}\n\n{_WROTE}\n\n{_AUTOMATIC}"
    ),
}
