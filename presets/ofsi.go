package presets

import (
	"time"

	"github.com/holdfast/holdfast/policy"
	"github.com/holdfast/holdfast/transport"
)

// OFSI is for downloading the UK sanctions list: 10 min in all, and 1 min of
// silence. It has no breaker and no retries, because a download can break after
// its headers: run the whole job under [OFSISync].
func OFSI() transport.Config {
	cfg := vendor("OFSI", nil)
	cfg.Timeout = policy.Timeout{Total: 10 * time.Minute, Idle: time.Minute}
	cfg.Retry = policy.Retry{}
	cfg.Breaker = policy.Breaker{}
	cfg.Rules.NoRedirects = false // a public file may move
	return cfg
}

// OFSISync is the policy of the job that downloads and stores the list, for
// policy.Do. It repeats any error not marked policy.Permanent after 5 min, 15 min
// and 1 h. Then it logs an error and raises a policy.GaveUp event to alert on.
func OFSISync() policy.Policy {
	return policy.Policy{
		Name: "OFSISync",
		Retry: policy.Retry{
			Waits:        []time.Duration{5 * time.Minute, 15 * time.Minute, time.Hour},
			AllErrors:    true,
			ReportGiveUp: true,
		},
	}
}
