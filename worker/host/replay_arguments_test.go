package host

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/golden"
)

// recordedCall is an activity or a child workflow as a history has it.
type recordedCall struct {
	event     int64
	name      string
	arguments []*commonpb.Payload
}

func recordedCalls(saved *historypb.History) (calls []recordedCall) {
	for _, event := range saved.GetEvents() {
		if activity := event.GetActivityTaskScheduledEventAttributes(); activity != nil {
			calls = append(calls, recordedCall{event.GetEventId(), activity.GetActivityType().GetName(), activity.GetInput().GetPayloads()})
		}
		if child := event.GetStartChildWorkflowExecutionInitiatedEventAttributes(); child != nil {
			calls = append(calls, recordedCall{event.GetEventId(), child.GetWorkflowType().GetName(), child.GetInput().GetPayloads()})
		}
	}
	return calls
}

// argument is encoded at the call, since the workflow goes on to change what it has passed.
type argument struct {
	of      reflect.Type
	encoded []byte
}

type replayedCall struct {
	name      string
	arguments []argument
}

// callRecorder notes the calls of a replay. Temporal itself compares only their names with the history.
type callRecorder struct {
	interceptor.WorkerInterceptorBase
	t     *testing.T
	calls []replayedCall
}

func (r *callRecorder) note(name string, values []any) {
	call := replayedCall{name: name}
	for _, value := range values {
		encoded, err := json.Marshal(value)
		assert.NoError(r.t, err, name)
		call.arguments = append(call.arguments, argument{reflect.TypeOf(value), encoded})
	}
	r.calls = append(r.calls, call)
}

func (r *callRecorder) InterceptWorkflow(
	_ workflow.Context, next interceptor.WorkflowInboundInterceptor,
) interceptor.WorkflowInboundInterceptor {
	return &recordingInbound{interceptor.WorkflowInboundInterceptorBase{Next: next}, r}
}

type recordingInbound struct {
	interceptor.WorkflowInboundInterceptorBase
	recorder *callRecorder
}

func (i *recordingInbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return i.Next.Init(&recordingOutbound{interceptor.WorkflowOutboundInterceptorBase{Next: next}, i.recorder})
}

type recordingOutbound struct {
	interceptor.WorkflowOutboundInterceptorBase
	recorder *callRecorder
}

func (o *recordingOutbound) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	o.recorder.note(name, args)
	return o.Next.ExecuteActivity(ctx, name, args...)
}

func (o *recordingOutbound) ExecuteChildWorkflow(ctx workflow.Context, name string, args ...any) workflow.ChildWorkflowFuture {
	o.recorder.note(name, args)
	return o.Next.ExecuteChildWorkflow(ctx, name, args...)
}

// callDifferences ignores calls beyond the history's end, which a workflow that was cut short never got to make.
func callDifferences(recorded []recordedCall, replayed []replayedCall) (found []string) {
	for i, call := range recorded {
		if i >= len(replayed) || replayed[i].name != call.name {
			return append(found, fmt.Sprintf("event %d: the replay did not call %s here", call.event, call.name))
		}
		for _, difference := range argumentDifferences(call.arguments, replayed[i].arguments) {
			found = append(found, fmt.Sprintf("event %d, %s: %s", call.event, call.name, difference))
		}
	}
	return found
}

// argumentDifferences reads the recorded arguments into today's types, as a worker would.
// So a field or a last argument that was added since makes no difference while it is zero.
func argumentDifferences(recorded []*commonpb.Payload, replayed []argument) (found []string) {
	if len(replayed) < len(recorded) {
		return []string{fmt.Sprintf("it had %d arguments, and has %d", len(recorded), len(replayed))}
	}
	for i, now := range replayed {
		var payload *commonpb.Payload
		if i < len(recorded) {
			payload = recorded[i]
		}
		before, err := asDecodedToday(payload, now.of)
		if err != nil {
			return append(found, fmt.Sprintf("argument %d: %v", i+1, err))
		}
		for _, difference := range golden.Differences(before, now.encoded) {
			found = append(found, fmt.Sprintf("argument %d: %s", i+1, difference))
		}
	}
	return found
}

func asDecodedToday(payload *commonpb.Payload, into reflect.Type) ([]byte, error) {
	if untypedNil := into == nil; untypedNil {
		into = reflect.TypeFor[json.RawMessage]()
	}
	decoded := reflect.New(into).Interface()
	if payload != nil {
		if err := converter.GetDefaultDataConverter().FromPayload(payload, decoded); err != nil {
			return nil, err
		}
	}
	return json.Marshal(decoded)
}

func TestOnlyAdditionsThatAreZeroLeaveArgumentsTheSame(t *testing.T) {
	type size struct {
		Min   int       `json:"min"`
		Max   int       `json:"max"`
		Since time.Time `json:"since"`
		Zones []string  `json:"zones"`
	}
	recorded, err := converter.GetDefaultDataConverter().ToPayloads(json.RawMessage(`{"min": 2}`))
	require.NoError(t, err)
	for name, c := range map[string]struct {
		arguments []any
		same      bool
	}{
		"new fields are zero":    {[]any{size{Min: 2, Zones: []string{}}}, true},
		"a new argument is zero": {[]any{size{Min: 2}, false}, true},
		"a value has changed":    {[]any{size{Min: 3}}, false},
		"a new field is set":     {[]any{size{Min: 2, Max: 4}}, false},
		"a new argument is set":  {[]any{size{Min: 2}, true}, false},
		"an argument is nil":     {[]any{nil}, false},
		"an argument is gone":    {nil, false},
	} {
		recorder := callRecorder{t: t}
		recorder.note("Resize", c.arguments)

		found := callDifferences([]recordedCall{{name: "Resize", arguments: recorded.GetPayloads()}}, recorder.calls)

		assert.Equal(t, c.same, len(found) == 0, "%s: %v", name, found)
	}
}
