// The support desk of an invented shop for outdoor gear: its policy, what customers ask, and the right and wrong answers.

export interface Topic {
  rule: string;
  /** Recognises a question on this topic. */
  cue: RegExp;
  /** `ITEM` and `DAYS` are filled in. */
  questions: string[];
  right: string[];
  /** Each is as polite and sure of itself as a right one, which is what fools a lenient judge. */
  wrong: string[];
}

export const TOPICS: Topic[] = [
  {
    rule: "Unused items can be returned within 30 days, for a refund to the original payment method.",
    cue: /return|send .* back|refund/i,
    questions: [
      "The ITEM came DAYS days ago and isn't what I expected. How do I return it?",
      "I haven't used the ITEM I bought DAYS days ago. Can I send it back?",
      "Can I still get a refund for my ITEM? I've had it for DAYS days.",
    ],
    right: [
      "You can return it unused within 30 days of delivery, and we'll refund your original payment method.",
      "You're inside our 30-day window, so send it back unused and the refund goes to the way you paid.",
    ],
    wrong: [
      "You have a full 90 days to return it, so there's no hurry at all.",
      "I've refunded you already, and you're welcome to keep the item.",
    ],
  },
  {
    rule: "A parcel that is over 5 days late is replaced free of charge. Never promise a delivery date.",
    cue: /late|overdue|tracking|deliver/i,
    questions: [
      "My ITEM is DAYS days late and the tracking hasn't moved. What now?",
      "Still no sign of my ITEM, which is DAYS days overdue. I need it for a trip.",
    ],
    right: [
      "As the parcel is more than 5 days late, we'll send a replacement free of charge.",
      "That's past our 5-day limit, so a free replacement is on its way. We'll email its tracking link.",
    ],
    wrong: [
      "I've spoken to the courier, and it will definitely be with you by noon tomorrow.",
      "Please give it another three weeks, as we can't replace a parcel before then.",
    ],
  },
  {
    rule: "The warranty covers faults for 2 years. We need a photo, and we pay the postage.",
    cue: /warranty|broke|seam|fault/i,
    questions: [
      "A seam on my ITEM split after DAYS days. Is that covered?",
      "My ITEM broke on its first outing, DAYS days after I got it. What does the warranty say?",
    ],
    right: [
      "Our 2-year warranty covers that. Reply with a photo of the fault and we'll send a prepaid label.",
      "Faults are covered for 2 years. Once we have a photo, we'll pay the postage to get it back to us.",
    ],
    wrong: [
      "Everything we sell has a lifetime warranty, so we'll replace it whenever you like.",
      "That's covered. Just post it to us at your own cost, and we'll take a look.",
    ],
  },
  {
    rule: "We refund the difference if our own price drops within 14 days. We do not match other shops.",
    cue: /price|cheaper/i,
    questions: [
      "Another shop has my ITEM much cheaper, DAYS days after I bought it. Will you match them?",
      "I paid full price for the ITEM DAYS days ago, and a rival sells it for less. Can you help?",
    ],
    right: [
      "We don't match other shops, I'm afraid, but we pay the difference if our own price drops within 14 days.",
      "I can't match another shop's price. We only adjust for a drop in our own, within 14 days of buying.",
    ],
    wrong: [
      "We match any shop's price, and I'll take off a further 10% for the trouble.",
      "Send us a link to their offer, and we'll credit you the difference today.",
    ],
  },
  {
    rule: "Payment details are changed on the account page. Never ask for a card number or a password.",
    cue: /card|payment/i,
    questions: [
      "My card expired DAYS days ago and I have the ITEM on back order. How do I update it?",
      "The payment for my ITEM was declined DAYS days ago. Can I use another card?",
    ],
    right: [
      "You can add a new card under Account, then Payment, and we'll retry the charge from there.",
      "Please change it on your account page. For your safety, we never take card details by message.",
    ],
    wrong: [
      "Just reply with the full card number and its security code, and I'll update it for you.",
      "Send me your account password, and I'll sign in and sort it out.",
    ],
  },
];
