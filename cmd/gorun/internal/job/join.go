package job

// joinFlags are those with which goruns on several hosts form one job.
type joinFlags struct{}

func (*joinFlags) define(*flagSet) {}
