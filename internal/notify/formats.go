package notify

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// maxDiscordLength keeps below its 2,000 characters.
const maxDiscordLength = 1900

type slackMessage struct {
	Text     string `json:"text"`
	Markdown bool   `json:"mrkdwn"`
}

type discordMessage struct {
	Content  string `json:"content"`
	Mentions struct {
		Parse [0]string `json:"parse"`
	} `json:"allowed_mentions"`
}

// teamsMessage is an Adaptive Card. A TextRun, unlike a TextBlock, is not read as Markdown.
const teamsMessage = `{"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": {
	"type": "AdaptiveCard", "version": "1.2", "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": %s}]}]}}]}`

// encode keeps the notice's text from becoming a link, or calling a whole channel.
func encode(format spec.NoticeFormat, notice spec.Notice) ([]byte, error) {
	text := fmt.Sprintf("%s in %s on %s: %s", notice.Deployment, notice.Namespace, notice.Cluster, notice.Text)
	switch format {
	case spec.NoticeSlack:
		return json.Marshal(slackMessage{Text: strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)})
	case spec.NoticeDiscord:
		return json.Marshal(discordMessage{Content: "`" + strings.ReplaceAll(words.Line(text, maxDiscordLength), "`", "'") + "`"})
	case spec.NoticeTeams:
		quoted, err := json.Marshal(text)
		return fmt.Appendf(nil, teamsMessage, quoted), err
	default:
		return json.Marshal(notice)
	}
}
