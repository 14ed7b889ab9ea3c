package main

// Prices in US dollars, in us-east-1, with no free tier.
const (
	perWriteUnit     = 0.625 / 1e6
	perReadUnit      = 0.125 / 1e6
	perTableGBMonth  = 0.25
	perBackupGBMonth = 0.20 // point-in-time recovery
	perQueueRequest  = 0.40 / 1e6
	perEvent         = 1.00 / 1e6
	perInvocation    = 0.20 / 1e6
	perGBSecond      = 0.0000133334 // arm64
	perLogGB         = 0.50
	perMetricMonth   = 0.30
	perAlarmMonth    = 0.10 // for each metric that an alarm reads
	perDashboard     = 3.00

	gigabyte = 1 << 30
)

// usage is what AWS bills by use. Stored bytes are kept for a month.
type usage struct {
	writeUnits, indexWriteUnits, readUnits, storedBytes float64
	queueRequests, events                               float64
	invocations, gbSeconds, logBytes                    float64
}

// A charge is one line of a bill.
type charge struct {
	what          string
	amount, price float64
}

type bill []charge

// times returns the bill for so many times the usage.
func (u usage) times(n float64) bill {
	return bill{
		{"DynamoDB write units", n * u.writeUnits, perWriteUnit},
		{"DynamoDB index write units", n * u.indexWriteUnits, perWriteUnit},
		{"DynamoDB read units", n * u.readUnits, perReadUnit},
		{"DynamoDB GB-months, with recovery", n * u.storedBytes / gigabyte, perTableGBMonth + perBackupGBMonth},
		{"SQS requests", n * u.queueRequests, perQueueRequest},
		{"EventBridge events", n * u.events, perEvent},
		{"Lambda requests", n * u.invocations, perInvocation},
		{"Lambda GB-seconds", n * u.gbSeconds, perGBSecond},
		{"Log GB", n * u.logBytes / gigabyte, perLogGB},
	}
}

func (b bill) total() float64 {
	sum := 0.0
	for _, c := range b {
		sum += c.amount * c.price
	}
	return sum
}
