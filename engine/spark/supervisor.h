/* A process of Sinter's own binary that starts one spark-submit, ends it when asked or when its time is up,
 * and writes down how it ended. It outlives the service, so a run goes on through a restart. run.h describes
 * its folder. */
#pragma once

/* The hidden command: `sinter spark-supervisor FOLDER`. */
#define SPARK_SUPERVISOR_COMMAND "spark-supervisor"

/* The descriptor on which it is given the lock. */
enum {
    SPARK_SUPERVISOR_LOCK = 3
};

/* Returns the exit status. */
int spark_supervisor_main(char **arguments);
