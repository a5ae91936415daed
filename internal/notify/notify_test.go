package notify

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

func TestSlackGetsPlainTextAndRedirectsAreNotFollowed(t *testing.T) {
	bodies := make(chan []byte, 2)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the test looks at what came
		bodies <- body
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer hook.Close()

	err := Send(t.Context(), http.DefaultTransport, hook.URL+"/sesame", spec.NoticeSlack,
		spec.Notice{Deployment: "shop", Namespace: "prod", Cluster: "eu", Text: "<!channel> & *x*"})

	require.EqualError(t, err, "it answered 307")
	require.Len(t, bodies, 1)
	assert.JSONEq(t, `{"text": "shop in prod on eu: &lt;!channel&gt; &amp; *x*", "mrkdwn": false}`, string(<-bodies))
}

func TestTeamsAndDiscordGetTextThatCallsNobody(t *testing.T) {
	notice := spec.Notice{Deployment: "shop", Namespace: "prod", Cluster: "eu", Text: "@everyone `[a](b)\""}
	for address, want := range map[string]string{
		"https://discord.com/api/webhooks/1": "{\"content\": \"`shop in prod on eu: @everyone '[a](b)\\\"`\", " +
			"\"allowed_mentions\": {\"parse\": []}}",
		"https://team.webhook.office.com/1": fmt.Sprintf(teamsMessage, strconv.Quote("shop in prod on eu: "+notice.Text)),
	} {
		parsed, err := url.Parse(address)
		require.NoError(t, err)

		body, err := encode(spec.FormatFor(parsed), notice)

		require.NoError(t, err)
		assert.JSONEq(t, want, string(body))
		assert.True(t, spec.Notification{URL: address}.HasSecretURL())
	}
}

func TestVerdictIsReadBackFromItsEvent(t *testing.T) {
	notice := spec.Notice{
		Occasion: spec.OnVerdict, Time: time.UnixMilli(1767225600123).UTC(), ID: "r1", Deployment: "shop", Change: "shop:v2",
		Outcome: spec.NeedsAttention, Cause: spec.CauseCleanupFailed, Text: "Rollout r1 ended needs-attention: a: b",
	}

	read, isNotice := FromEvent(Event(notice, ""))

	assert.True(t, isNotice)
	assert.Equal(t, notice, read)
	assert.Equal(t, "a: b", ReasonIn(read))
}
