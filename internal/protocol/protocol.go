// Package protocol has the names and records by which commands, workers and workflows find each other in Temporal.
package protocol

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/serin-rollouts/serin/spec"
)

// Workflow types, and the query that all answer.
const (
	RolloutWorkflow   = "Rollout"
	PlanWorkflow      = "Plan"
	ReleaseWorkflow   = "Release"
	BakeWorkflow      = "Bake"
	ScaleWorkflow     = "Scale"
	SetHPAWorkflow    = "SetHPA"
	DeleteHPAWorkflow = "DeleteHPA"
	CleanupWorkflow   = "Cleanup"
	StatusQuery       = "status"
)

// Each of these names a signal, and an update that also says whether it applied.
const (
	Approve = "approve"
	Promote = "promote"
	Pause   = "pause"
	Resume  = "resume"
	Abort   = "abort"
)

// Rejected is the type of the error from an update that does not apply.
const Rejected = "Rejected"

// The activities whose heartbeats carry a Heartbeat: the pods in the first, and the checks in the others.
const (
	WatchActivity = "Watch"
	JudgeActivity = "Judge"
	BakeActivity  = "WatchBake"
)

// Heartbeat is the part of a heartbeat that commands show.
type Heartbeat struct {
	Pods     spec.Pods          `json:"pods"`
	Checks   []spec.CheckStatus `json:"checks,omitempty"`
	Evidence []spec.Evidence    `json:"evidence,omitempty"`
	Traffic  struct {
		Series struct {
			Points []spec.Point `json:"points"`
		} `json:"series"`
	} `json:"traffic,omitzero"`
}

// DefaultCluster names the cluster of shared workers that were given no name.
const DefaultCluster = "default"

// TaskQueue is where the workers for a cluster poll.
func TaskQueue(cluster string) string {
	if cmp.Or(cluster, DefaultCluster) == DefaultCluster {
		return "serin"
	}
	return "serin-" + cluster
}

// WorkflowID allows one running rollout for each Deployment.
func WorkflowID(cluster, namespace, deployment string) string {
	return "rollout/" + cluster + "/" + namespace + "/" + deployment
}

// ReleaseID allows one running release of each name. Commands take it in place of a Deployment.
func ReleaseID(name string) string { return "release/" + name }

// GuardID names the workflow that clears a rollout if that is terminated.
func GuardID(rollout string) string { return "guard/" + rollout }

// BakeID names the workflow that goes on from a rollout once that has promoted.
func BakeID(rollout string) string { return "bake/" + rollout }

// BakeTerminated is the reason for a bake that has no result.
const BakeTerminated = "the release is out, but its bake was terminated in Temporal"

// The search attributes.
var (
	ClusterAttribute    = temporal.NewSearchAttributeKeyKeyword("SerinCluster")
	NamespaceAttribute  = temporal.NewSearchAttributeKeyKeyword("SerinNamespace")
	DeploymentAttribute = temporal.NewSearchAttributeKeyKeyword("SerinDeployment")
	OutcomeAttribute    = temporal.NewSearchAttributeKeyKeyword("SerinOutcome")
)

// AttributeNames lists the search attributes, which are all keywords.
func AttributeNames() []string {
	return []string{ClusterAttribute.GetName(), NamespaceAttribute.GetName(), DeploymentAttribute.GetName(), OutcomeAttribute.GetName()}
}

// MemoKey is where a workflow's memo has its Memo.
const MemoKey = "serin"

// Memo is what can be known of a rollout without a worker.
type Memo struct {
	ID         string       `json:"id,omitempty"`
	Cluster    string       `json:"cluster,omitempty"`
	Namespace  string       `json:"namespace"`
	Deployment string       `json:"deployment"`
	Release    string       `json:"release,omitempty"`
	Change     string       `json:"change,omitempty"`
	Outcome    spec.Outcome `json:"outcome"`
	Cause      spec.Cause   `json:"cause,omitempty"`
	// Started is the same in each of its runs.
	Started time.Time `json:"started,omitzero"`
	// Digest tells a repeated request from a different one.
	Digest     string `json:"digest,omitempty"`
	Connection string `json:"connection,omitempty"`
	// HasBake is set for a rollout that has handed over to its bake, and IsBake for that workflow.
	HasBake bool `json:"hasBake,omitempty"`
	IsBake  bool `json:"isBake,omitempty"`
}
