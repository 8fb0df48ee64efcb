package reload_test

import (
	"context"
	"fmt"
	"log"

	"github.com/holdfast/holdfast/policy/reload"
	"github.com/holdfast/holdfast/presets"
	"github.com/holdfast/holdfast/transport"
)

func ExampleWatch() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	sms, _ := transport.New(presets.Twilio())
	search, _ := transport.New(presets.Default("search"))
	path := "testdata/sample.yaml"

	if err := reload.Watch(ctx, path, sms.Guard(), search.Guard()); err != nil {
		log.Print(err) // the file is wrong now; its correction will be applied
	}
	fmt.Println(sms.Guard().Policy().Timeout.Total)
	// Output: 10s
}

func ExampleWatcher() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	sms, _ := transport.New(presets.Twilio())
	base, staging := "testdata/sample.yaml", "testdata/staging.yaml"

	watcher := reload.Watcher{Base: []string{base}, Shared: true}
	err := watcher.Watch(ctx, staging, sms.Guard())

	p := sms.Guard().Policy()
	fmt.Println(p.Timeout.Total, p.Breaker.FailureRate, err)
	// Output: 5s 0.3 <nil>
}

func ExampleApply() {
	sms, _ := transport.New(presets.Twilio())
	fmt.Println(reload.Apply("testdata/wrong.yaml", sms.Guard()))
	// Output:
	// holdfast: testdata/wrong.yaml: line 3: Twilio.timeout.total must be a duration with a unit (ms, s, m or h), such as 10s or 1m30s, not "10"
	// holdfast: testdata/wrong.yaml: line 5: Twilio.breaker.failure_rate must be from 0 to 1 (0.5 is half), not 50
	// holdfast: testdata/wrong.yaml: line 6: Twilio.breaker has no key "min_cals"; did you mean "min_calls"?
}
