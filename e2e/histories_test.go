package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/spec"
)

var saveHistories = flag.String("save-histories", "", "a folder to which to add a history of each kind that the tests have made")

var variant = regexp.MustCompile(`"(outcome|traffic|promote)":"[a-z-]+"|"undo":true`)

// traits are what sets a history apart from others.
func traits(all *historypb.History) (found []string) {
	for _, event := range all.GetEvents() {
		start := event.GetWorkflowExecutionStartedEventAttributes()
		found = append(found,
			fmt.Sprint(event.GetEventType(), event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName(), start.GetInitiator()))
		result := event.GetWorkflowExecutionCompletedEventAttributes().GetResult()
		for _, payload := range append(start.GetInput().GetPayloads(), result.GetPayloads()...) {
			found = append(found, variant.FindAllString(string(payload.GetData()), -1)...)
		}
	}
	return found
}

func saveHistoriesOfEachKind(ctx context.Context, dir string) error {
	temporal, err := dialHome(ctx, sharedHome())
	if err != nil {
		return err
	}
	defer temporal.Close()
	listed, err := temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{PageSize: 1000})
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, run := range listed.GetExecutions() {
		all, err := readHistory(ctx, temporal, run.GetExecution().GetWorkflowId(), run.GetExecution().GetRunId())
		if err != nil {
			return err
		}
		kind, known := strings.ToLower(run.GetType().GetName()), len(seen)
		for _, trait := range traits(all) {
			seen[kind+trait] = true
		}
		if len(seen) > known {
			if err := errors.Join(unseal(ctx, all), saveHistory(dir, kind, all)); err != nil {
				return err
			}
		}
	}
	return nil
}

// unseal lets a history replay without the key of the home that it came from.
func unseal(ctx context.Context, all *historypb.History) error {
	codec, err := home.Home(sharedHome()).Codec()
	decode := func(_ *proxy.VisitPayloadsContext, payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
		return codec.Decode(payloads)
	}
	return errors.Join(err, proxy.VisitPayloads(ctx, all, proxy.VisitPayloadsOptions{Visitor: decode}))
}

func saveHistory(dir, kind string, all *historypb.History) error {
	data, err := all.Marshal()
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, packErr := packer.Write(data)
	if err := errors.Join(err, packErr, packer.Close(), os.MkdirAll(dir, 0o750)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%.4x.pb.gz", kind, sha256.Sum256(data))), packed.Bytes(), 0o600)
}

// The saved rollout waits for an approval, so retention never removes it. Its credentials were not saved.
func TestSavedDatabaseOpensWithItsRollout(t *testing.T) {
	s := newShop(t)
	s.ownHome()
	unpacker, err := gzip.NewReader(strings.NewReader(s.read("testdata/format-1.db.gz")))
	require.NoError(t, err)
	database, err := io.ReadAll(unpacker)
	require.NoError(t, err)
	require.NoError(t, home.Home(s.home).Create())
	require.NoError(t, os.WriteFile(home.Home(s.home).Database(), database, 0o600))
	temporal := s.dialTemporal()

	listed, err := temporal.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: "SerinDeployment = 'shop'"})
	require.NoError(t, err)
	require.Len(t, listed.GetExecutions(), 1)
	var status spec.Status
	s.eventually("it has been replayed", func() bool {
		answer, err := temporal.QueryWorkflow(t.Context(), listed.GetExecutions()[0].GetExecution().GetWorkflowId(), "", "status")
		return err == nil && answer.Get(&status) == nil
	})
	assert.False(t, eventTime(t, status, "Step 1 of 1 passed").IsZero())
}
