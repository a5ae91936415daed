package spec

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Judging says how traffic and checks are judged.
type Judging struct {
	// Checks adds to the built-in ones, which are on without being listed, or changes them.
	Checks     []Check     `json:"checks,omitempty"`
	CheckMode  CheckMode   `json:"checkMode,omitempty"`
	Metrics    Metrics     `json:"metrics,omitzero"`
	Prometheus *Prometheus `json:"prometheus,omitempty"`
	// Warmup is how long a new pod's latency, and a promql check, do not count.
	Warmup *Duration `json:"warmup,omitempty"`
	// EvidenceTimeout is how long a step waits for its checks after its hold.
	EvidenceTimeout *Duration `json:"evidenceTimeout,omitempty"`
}

// CheckMode says how much evidence the built-in checks need.
type CheckMode string

// The modes.
const (
	// ChecksAuto needs proof from traffic, and refuses a service of whose requests nothing can tell.
	ChecksAuto CheckMode = "auto"
	// ChecksHealth still fails on evidence of harm, but waits for no proof.
	ChecksHealth CheckMode = "health"
)

// Check is one way to judge the canary. Exactly one of its kinds is set.
type Check struct {
	// Name is the kind's, by default.
	Name string `json:"name,omitempty"`
	// Advisory checks are shown and warned of, and never hold up or end a rollout.
	Advisory bool `json:"advisory,omitempty"`
	// Disabled turns a built-in check off.
	Disabled bool   `json:"disabled,omitempty"`
	NoData   NoData `json:"noData,omitempty"`

	Errors          *ErrorsCheck          `json:"errors,omitempty" manifest:"bare" check:"errors,builtin"`
	Latency         *LatencyCheck         `json:"latency,omitempty" manifest:"bare" check:"latency,builtin"`
	ClientErrors    *ClientErrorsCheck    `json:"clientErrors,omitempty" manifest:"bare" check:"client-errors,builtin"`
	MissingRequests *MissingRequestsCheck `json:"missingRequests,omitempty" manifest:"bare" check:"missing-requests,builtin"`
	Logs            *LogsCheck            `json:"logs,omitempty" manifest:"bare" check:"logs,builtin"`
	Gateway         *GatewayCheck         `json:"gateway,omitempty" manifest:"bare" check:"gateway,builtin"`
	CPU             *UsageCheck           `json:"cpu,omitempty" manifest:"bare" check:"cpu,builtin"`
	Memory          *UsageCheck           `json:"memory,omitempty" manifest:"bare" check:"memory,builtin"`

	PromQL  *PromQLCheck  `json:"promql,omitempty" check:"promql"`
	HTTP    *HTTPCheck    `json:"http,omitempty" check:"http"`
	Job     *JobCheck     `json:"job,omitempty" check:"job"`
	Labels  *LabelsCheck  `json:"labels,omitempty" check:"labels"`
	Compare *CompareCheck `json:"compare,omitempty" check:"compare"`
	Alerts  *AlertsCheck  `json:"alerts,omitempty" check:"alerts"`
	Datadog *DatadogCheck `json:"datadog,omitempty" check:"datadog"`
}

// NoData says what it means when a check's source works, and has too little to judge by.
type NoData string

// The meanings.
const (
	NoDataInconclusive NoData = "inconclusive"
	NoDataPass         NoData = "pass"
	NoDataFail         NoData = "fail"
)

// ErrorsCheck compares the canary's share of failed requests with stable's.
type ErrorsCheck struct {
	// Max also limits that share, whatever stable's is.
	Max *Rate `json:"max,omitempty"`
}

// LatencyCheck compares the canary's share of slow requests, and its mean latency, with stable's.
type LatencyCheck struct {
	// Max also limits the duration at Quantile, whatever stable's is.
	Max      *Duration `json:"max,omitempty"`
	Quantile *float64  `json:"quantile,omitempty"`
}

// ClientErrorsCheck compares the canary's share of 4xx answers with stable's.
type ClientErrorsCheck struct{}

// MissingRequestsCheck looks for requests that the canary gets and never finishes.
type MissingRequestsCheck struct {
	// Max is the share of its requests that the canary must be shown not to lose.
	Max *Rate `json:"max,omitempty"`
}

// LogsCheck compares the panics, stack traces and access lines in both sides' logs.
type LogsCheck struct {
	// Containers are those whose logs are read. By default they are all but a mesh's proxy.
	Containers []string `json:"containers,omitempty"`
	// Ignore has regular expressions. An entry whose first line, or whose exception, matches one does not count.
	Ignore []string `json:"ignore,omitempty"`
}

// GatewayCheck compares what a gateway or a mesh has counted for each side. Its fields are for one that Serin does not know.
type GatewayCheck struct {
	// Requests is a counter with a status label, and Durations a histogram.
	Requests  string `json:"requests,omitempty"`
	Durations string `json:"durations,omitempty"`
	// Label tells the sides apart. Canary and Stable are regular expressions for its values.
	Label  string `json:"label,omitempty"`
	Canary string `json:"canary,omitempty"`
	Stable string `json:"stable,omitempty"`
}

// UsageCheck compares the CPU or the memory of a canary pod with that of one of stable's. Unless it is listed, it only warns.
type UsageCheck struct {
	// Tolerance is how much more the canary may use.
	Tolerance *Rate `json:"tolerance,omitempty"`
}

// Polling is how a check is repeated.
type Polling struct {
	Interval *Duration `json:"interval,omitempty"`
	// Failures is how many bad answers in a row fail the check.
	Failures *int32 `json:"failures,omitempty"`
}

// PromQLCheck keeps every series of a query within a range.
type PromQLCheck struct {
	Query string   `json:"query"`
	Min   *float64 `json:"min,omitempty"`
	Max   *float64 `json:"max,omitempty"`
	// PodLabel makes only the series count in which it names a ready canary pod.
	PodLabel string `json:"podLabel,omitempty"`
	// Values takes each series for a count. Max is then the percentage that may be bad, for each pod if there is a PodLabel.
	Values *Values `json:"values,omitempty"`
	Polling
}

// Values sorts series by one label. With Good, all others are bad.
type Values struct {
	Label string   `json:"label"`
	Good  []string `json:"good,omitempty"`
	Bad   []string `json:"bad,omitempty"`
}

// HTTPCheck sends a GET to a URL, or to a path on the canary's pods.
type HTTPCheck struct {
	URL  string `json:"url,omitempty"`
	Path string `json:"path,omitempty"`
	// Port is for Path. It is the first that the pods declare, by default.
	Port int32 `json:"port,omitempty"`
	// Status is any from 200 to 299, by default.
	Status   int    `json:"status,omitempty"`
	Contains string `json:"contains,omitempty"`
	Polling
}

// JobCheck runs a smoke test once, when the canary is first ready.
type JobCheck struct {
	Image   string   `json:"image,omitempty"`
	Command []string `json:"command,omitempty"`
	// Pod is for a test that needs more than an image and a command.
	Pod     *corev1.PodSpec `json:"pod,omitempty"`
	Timeout *Duration       `json:"timeout,omitempty"`
}

// LabelsCheck fails when a label selector, such as "alert=firing", comes to match.
type LabelsCheck struct {
	Pods       string `json:"pods,omitempty"`
	Deployment string `json:"deployment,omitempty"`
}

// CompareCheck compares one of the pods' own metrics with stable's: a counter for each request, a gauge, or a histogram's mean.
type CompareCheck struct {
	Metric string `json:"metric"`
	// Labels maps a label to a regular expression. Only the series count in which each one matches.
	Labels map[string]string `json:"labels,omitempty"`
	Worse  Direction         `json:"worse"`
	// Tolerance is the difference that does not matter.
	Tolerance *Rate `json:"tolerance,omitempty"`
}

// Direction is the way in which a metric gets worse.
type Direction string

// The directions.
const (
	Lower  Direction = "lower"
	Higher Direction = "higher"
)

// AlertsCheck holds the start back while a matching alert fires, and fails the release if one begins.
type AlertsCheck struct {
	// URL is an Alertmanager's. Without it, the ALERTS of the rollout's Prometheus are read.
	URL string `json:"url,omitempty"`
	// Matchers, such as severity="critical", must all hold.
	Matchers    []string   `json:"matchers"`
	BearerToken *Secret    `json:"bearerToken,omitempty"`
	BasicAuth   *BasicAuth `json:"basicAuth,omitempty"`
	CA          *Secret    `json:"ca,omitempty"`
	Interval    *Duration  `json:"interval,omitempty"`
}

// Server is how to reach the Alertmanager, whose logins are those of a Prometheus.
func (a AlertsCheck) Server() *Prometheus {
	return &Prometheus{URL: a.URL, BearerToken: a.BearerToken, BasicAuth: a.BasicAuth, CA: a.CA}
}

// DatadogCheck keeps the complete points of every series of a query within a range.
type DatadogCheck struct {
	Query string   `json:"query"`
	Min   *float64 `json:"min,omitempty"`
	Max   *float64 `json:"max,omitempty"`
	// URL is that of the site's API, such as https://api.datadoghq.eu.
	URL string `json:"url,omitempty"`
	// APIKey and AppKey are the variables DD_API_KEY and DD_APP_KEY, by default.
	APIKey *Secret `json:"apiKey,omitempty"`
	AppKey *Secret `json:"appKey,omitempty"`
	Polling
}

// Metrics names the request metrics, where Serin does not recognise or find them.
type Metrics struct {
	// Requests is a counter. Its series count as errors where ErrorLabel matches the regular expression ErrorValues.
	Requests    string `json:"requests,omitempty"`
	ErrorLabel  string `json:"errorLabel,omitempty"`
	ErrorValues string `json:"errorValues,omitempty"`
	// Durations is a histogram or a summary. Unit is told from its name and its buckets, by default.
	Durations string `json:"durations,omitempty"`
	Unit      Unit   `json:"unit,omitempty"`
	// Labels maps a label to a regular expression. Only the series count in which each one matches.
	Labels map[string]string `json:"labels,omitempty"`
	Port   int32             `json:"port,omitempty"`
	Path   string            `json:"path,omitempty"`
}

// IsZero reports that nothing is named.
func (m Metrics) IsZero() bool {
	return m.Requests+m.ErrorLabel+m.ErrorValues+m.Durations+m.Path == "" && m.Unit == "" && len(m.Labels) == 0 && m.Port == 0
}

// Unit is that of a duration in a metric.
type Unit string

// The units.
const (
	Seconds      Unit = "seconds"
	Milliseconds Unit = "milliseconds"
	Microseconds Unit = "microseconds"
	Nanoseconds  Unit = "nanoseconds"
)

// PerSecond is how many of the unit make a second. It is 0 for one that is not known.
func (u Unit) PerSecond() float64 { return unitsPerSecond[Unit(strings.ToLower(string(u)))] }

var unitsPerSecond = map[Unit]float64{
	Seconds: 1, "s": 1, Milliseconds: 1e3, "ms": 1e3, Microseconds: 1e6, "us": 1e6, Nanoseconds: 1e9, "ns": 1e9,
}

// Prometheus is a server with its query API.
type Prometheus struct {
	URL         string     `json:"url"`
	BearerToken *Secret    `json:"bearerToken,omitempty"`
	BasicAuth   *BasicAuth `json:"basicAuth,omitempty"`
	OAuth2      *OAuth2    `json:"oauth2,omitempty"`
	SigV4       *SigV4     `json:"sigv4,omitempty"`
	// CA, ClientCert and ClientKey are in PEM.
	CA         *Secret           `json:"ca,omitempty"`
	ClientCert *Secret           `json:"clientCert,omitempty"`
	ClientKey  *Secret           `json:"clientKey,omitempty"`
	Headers    map[string]Secret `json:"headers,omitempty"`
	// PodLabel and NamespaceLabel are found by trying the usual ones, by default.
	PodLabel       string `json:"podLabel,omitempty"`
	NamespaceLabel string `json:"namespaceLabel,omitempty"`
}

// OAuth2 gets tokens by the client credentials grant.
type OAuth2 struct {
	TokenURL     string   `json:"tokenUrl"`
	ClientID     string   `json:"clientId"`
	ClientSecret Secret   `json:"clientSecret"`
	Scopes       []string `json:"scopes,omitempty"`
	// EndpointParams are sent to the TokenURL too, such as an audience.
	EndpointParams map[string]string `json:"endpointParams,omitempty"`
}

// SigV4 signs requests for Amazon Managed Service for Prometheus, with AWSCredentials.
type SigV4 struct {
	Region string `json:"region"`
}

// BasicAuth is HTTP's.
type BasicAuth struct {
	Username string `json:"username"`
	Password Secret `json:"password"`
}

// CheckKind is the field of a Check that is set.
type CheckKind string

// The kinds. Each is also the cause of a rollout that such a check fails.
const (
	CheckErrors          CheckKind = "errors"
	CheckLatency         CheckKind = "latency"
	CheckClientErrors    CheckKind = "client-errors"
	CheckMissingRequests CheckKind = "missing-requests"
	CheckLogs            CheckKind = "logs"
	CheckGateway         CheckKind = "gateway"
	CheckCPU             CheckKind = "cpu"
	CheckMemory          CheckKind = "memory"

	CheckPromQL  CheckKind = "promql"
	CheckHTTP    CheckKind = "http"
	CheckJob     CheckKind = "job"
	CheckLabels  CheckKind = "labels"
	CheckCompare CheckKind = "compare"
	CheckAlerts  CheckKind = "alerts"
	CheckDatadog CheckKind = "datadog"
)

// A kindField is a field of Check with a tag such as `check:"http"` or `check:"logs,builtin"`. That tag is all that declares a kind.
type kindField struct {
	kind    CheckKind
	builtIn bool
	key     string // in a Rollout file
	index   int
}

var kindFields = func() (fields []kindField) {
	for field := range reflect.TypeFor[Check]().Fields() {
		kind, builtIn := strings.CutSuffix(field.Tag.Get("check"), ",builtin")
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if kind != "" {
			fields = append(fields, kindField{CheckKind(kind), builtIn, key, field.Index[0]})
		}
	}
	return fields
}()

// BuiltIn reports whether checks of the kind are on without being listed.
func (k CheckKind) BuiltIn() bool {
	return !slices.ContainsFunc(kindFields, func(field kindField) bool { return field.kind == k && !field.builtIn })
}

// Kind is empty unless exactly one is set.
func (c Check) Kind() CheckKind {
	kind, _ := c.setField() //workflowcheck:ignore reflection only reads the fields
	return kind
}

// setField returns the one field that is set, with its kind.
func (c Check) setField() (kind CheckKind, field reflect.Value) {
	check := reflect.ValueOf(c)
	for _, candidate := range kindFields {
		switch value := check.Field(candidate.index); {
		case value.IsNil():
		case kind != "":
			return "", reflect.Value{}
		default:
			kind, field = candidate.kind, value
		}
	}
	return kind, field
}
