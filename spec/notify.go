package spec

import (
	"net/url"
	"slices"
	"strings"
	"time"
)

// SlackHost serves Slack's incoming webhooks.
const SlackHost = "hooks.slack.com"

const maxNotifications = 10

// Notification is a webhook to tell. Its failure is only a warning.
type Notification struct {
	URL string `json:"url,omitempty"`
	// URLFrom is for an address that is a secret, as Slack's are.
	URLFrom *Secret `json:"urlFrom,omitempty"`
	// Format goes by the host for Slack, Discord and the connectors of Teams, and is else json.
	Format NoticeFormat `json:"format,omitempty"`
	// When limits it to some occasions.
	When []Occasion `json:"when,omitempty"`
}

// NoticeFormat is the shape of what a webhook is sent.
type NoticeFormat string

// The formats. The JSON is a Notice.
const (
	NoticeJSON    NoticeFormat = "json"
	NoticeSlack   NoticeFormat = "slack"
	NoticeTeams   NoticeFormat = "teams"
	NoticeDiscord NoticeFormat = "discord"
)

// FormatFor is the default for a webhook's address.
func FormatFor(address *url.URL) NoticeFormat {
	within := func(domain string) bool {
		return strings.HasSuffix("."+strings.ToLower(address.Hostname()), "."+domain)
	}
	switch {
	case within(SlackHost):
		return NoticeSlack
	case within("discord.com"), within("discordapp.com"):
		return NoticeDiscord
	case within("webhook.office.com"):
		return NoticeTeams
	default:
		return NoticeJSON
	}
}

// HasSecretURL reports an address that would let whoever reads the history post to the channel.
func (n Notification) HasSecretURL() bool {
	address, err := url.Parse(n.URL)
	return err == nil && (FormatFor(address) != NoticeJSON || address.Query().Has("sig") || address.Query().Has("token"))
}

// Occasion is a moment that is worth a notice.
type Occasion string

// The occasions.
const (
	OnStart    Occasion = "start"
	OnApproval Occasion = "approval"
	OnVerdict  Occasion = "verdict"
	// OnBake is a promotion whose verdict follows its bake. It goes to those who take verdicts.
	OnBake Occasion = "bake"
)

// Notice is what a webhook is sent. It may come twice.
type Notice struct {
	Occasion   Occasion  `json:"occasion"`
	Time       time.Time `json:"time"`
	ID         string    `json:"id"`
	Cluster    string    `json:"cluster"`
	Namespace  string    `json:"namespace"`
	Deployment string    `json:"deployment"`
	Change     string    `json:"change"`
	Outcome    Outcome   `json:"outcome"`
	Cause      Cause     `json:"cause,omitempty"`
	Text       string    `json:"text"`
}

func (n Notification) withDefaults() Notification {
	n.Format, n.When = NoticeFormat(strings.ToLower(string(n.Format))), slices.Clone(n.When)
	for i, occasion := range n.When {
		n.When[i] = Occasion(strings.ToLower(string(occasion)))
	}
	if len(n.When) == 0 {
		n.When = []Occasion{OnStart, OnApproval, OnVerdict}
	}
	return n
}

func (r Request) checkNotifications(found *problems) {
	if len(r.Notify) > maxNotifications {
		found.at("spec.notify").add("there are %d notifications: use at most %d", len(r.Notify), maxNotifications)
		return
	}
	for i, n := range r.Notify {
		found.at("spec.notify.%d", i)
		switch address, _ := url.Parse(n.URL); {
		case (n.URL == "") == (n.URLFrom == nil), n.URLFrom != nil && (n.URLFrom.File == "") == (n.URLFrom.Env == ""):
			found.add("a notification needs either a url, or a urlFrom with an env or a file")
		case n.URL != "" && (urlProblem(n.URL) != "" || address.Hostname() == SlackHost):
			found.add("a notification's url must start with http:// or https://, and hold no secret, as it is stored in Temporal: " +
				"put Slack's in a variable, and give --notify its name")
		}
		found.unless(slices.Contains([]NoticeFormat{"", NoticeJSON, NoticeSlack, NoticeTeams, NoticeDiscord}, n.Format),
			"a notification's format is json, slack, teams or discord")
		found.unless(!slices.ContainsFunc(n.When, func(o Occasion) bool { return o != OnStart && o != OnApproval && o != OnVerdict }),
			"a notification's when has start, approval or verdict")
	}
}
