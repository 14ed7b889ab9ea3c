package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"ecsq/shared/client"
)

// Send a run and wait for its end.
func Example() {
	ctx := context.Background()
	cfg, stop := embeddedAWS() // in your program: config.LoadDefaultConfig(ctx)
	defer stop()

	queue, err := client.Open(ctx, cfg, "ecsq")
	if err != nil {
		log.Panic(err)
	}
	receipt, err := queue.Submit(ctx, []byte(`{"id": "report-42", "image": "alpine", "command": ["sh", "-c", "exit 3"]}`))
	if err != nil {
		log.Panic(err)
	}
	// A run that fails is no error of Wait.
	status, err := queue.Wait(ctx, receipt)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(status.ID, status.Status, status.Reason, *status.ExitCode)
	// Output: report-42 FAILED ExitCode 3
}

// A request that can never run is refused before it is sent.
func ExampleClient_Submit() {
	ctx := context.Background()
	cfg, stop := embeddedAWS()
	defer stop()

	queue, err := client.Open(ctx, cfg, "ecsq")
	if err != nil {
		log.Panic(err)
	}
	_, err = queue.Submit(ctx, []byte(`{"image": "alpine", "retrys": 2}`))
	if errors.Is(err, client.ErrInvalid) {
		fmt.Println(err)
	}
	// Output: invalid request (1 of 1): retrys: unknown key; did you mean "retries"?
}

// Run an array, and then only its failed members again.
func ExampleClient_Retry() {
	ctx := context.Background()
	cfg, stop := embeddedAWS()
	defer stop()

	queue, err := client.Open(ctx, cfg, "ecsq")
	if err != nil {
		log.Panic(err)
	}
	// Each member exits with its index, so only the first succeeds.
	receipt, err := queue.Submit(ctx, []byte(`{"id": "tiles", "image": "alpine", "count": 3, "command": ["sh", "-c", "exit ${ECSQ_INDEX}"]}`))
	if err != nil {
		log.Panic(err)
	}
	status, err := queue.Wait(ctx, receipt)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(status.ID, "has", status.Counts.Failed, "failed members of", status.Counts.Total)

	retries, err := queue.Retry(ctx, "tiles", client.RetryOptions{NewID: "tiles-again"})
	if err != nil {
		log.Panic(err)
	}
	status, err = queue.Wait(ctx, retries[0])
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(status.ID, "ran", status.Counts.Total, "members")
	// Output:
	// tiles has 2 failed members of 3
	// tiles-again ran 2 members
}

// Wait until a task runs, use it, and cancel it.
func ExampleClient_WaitUntilRunning() {
	ctx := context.Background()
	cfg, stop := embeddedAWS()
	defer stop()

	queue, err := client.Open(ctx, cfg, "ecsq")
	if err != nil {
		log.Panic(err)
	}
	receipt, err := queue.Submit(ctx, []byte(`{"image": "alpine", "command": ["sleep", "3600"]}`))
	if err != nil {
		log.Panic(err)
	}
	status, err := queue.WaitUntilRunning(ctx, receipt)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(status.Status, "at", status.Address)

	if err := queue.Cancel(ctx, receipt.ID); err != nil {
		log.Panic(err)
	}
	status, err = queue.Wait(ctx, receipt)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(status.Status)
	// Output:
	// RUNNING at 10.0.1.4
	// CANCELLED
}
