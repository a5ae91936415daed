package protocol

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const maxChangeLength = 150

// NewMemo describes a rollout that has not started yet.
func NewMemo(request Request) (Memo, error) {
	if request.Connection.Lent { // the release owns the key, so the rollout must not delete it
		request.Connection.Key = ""
	}
	digest, err := digestOf(request)
	return Memo{
		Namespace: request.Namespace, Deployment: request.Deployment, Change: describeChange(request),
		Outcome: spec.Running, Digest: digest, Connection: request.Connection.Key,
	}, err
}

// digestOf is equal for requests that ask for the same thing, whoever makes them.
func digestOf(request Request) (string, error) {
	request = request.WithDefaults()
	request.Connection, request.Hold, request.At = Connection{}, nil, request.At.UTC()
	request.Origin = request.Origin.asked()
	return hashJSON(request)
}

func hashJSON[T any](value T) (string, error) {
	data, err := json.Marshal(value)
	return fmt.Sprintf("%.16x", sha256.Sum256(data)), err
}

// NewReleaseMemo is the memo of a release that has not ended.
func NewReleaseMemo(request ReleaseRequest) (Memo, error) {
	servers := map[string]Connection{}
	//workflowcheck:ignore their order does not count
	for name, connection := range request.Connections {
		servers[name] = Connection{Server: connection.Server}
	}
	request.Connections, request.Origins = servers, slices.Clone(request.Origins)
	for i, origin := range request.Origins {
		request.Origins[i] = origin.asked()
	}
	digest, err := hashJSON(request)
	return Memo{Deployment: ReleaseID(request.Name), Release: request.Name, Outcome: spec.Running, Digest: digest}, err
}

// describeChange names env variables, and never gives their values.
func describeChange(request Request) string {
	var parts []string
	switch {
	case request.ToRevision != 0:
		parts = append(parts, fmt.Sprint("revision ", request.ToRevision))
	case request.Undo:
		parts = append(parts, "the previous template")
	case request.Waiting:
		parts = append(parts, "the held template")
	}
	template := request.Template
	if template != nil && len(template.Spec.Containers) > 0 && request.Image == "" && len(request.Images) == 0 {
		parts = append(parts, "a template with "+template.Spec.Containers[0].Image)
	}
	if request.Image != "" {
		parts = append(parts, request.Image)
	}
	parts = append(parts, slices.Compact(slices.Sorted(maps.Values(request.Images)))...) //workflowcheck:ignore sorted
	if len(request.Env) > 0 {
		parts = append(parts, "env "+strings.Join(slices.Sorted(maps.Keys(request.Env)), ", ")) //workflowcheck:ignore sorted
	}
	if len(request.ConfigMaps) > 0 && request.Template == nil {
		parts = append(parts, "new configuration")
	}
	return words.Line(words.List(parts), maxChangeLength)
}

// MaxSummary keeps below the 400 bytes that Temporal takes.
const MaxSummary = 180

// Summary is a rollout's line in Temporal's UI.
func Summary(request Request, memo Memo) string {
	return fmt.Sprintf("%.100s → %s", request.Namespace+"/"+request.Deployment, memo.Change)
}

var markdown = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "<", `\<`, "|", `\|`, "`", "\\`")

// Plain keeps Temporal's UI from reading text as Markdown.
func Plain(text string) string { return markdown.Replace(text) }
