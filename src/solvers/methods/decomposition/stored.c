/* Where kernel values are dear, the whole matrix is stored once making them has cost as much as
 * that would. From then on it serves as a precomputed kernel: for every output, and for the later
 * fits of a path or a fold. */
#include "solvers/methods/decomposition/decomposition.h"

/* In reads of a stored value: the price of writing it to fresh pages, and the least at which making
 * it is dear. */
static const double reads_to_store = 12, dear_reads = 8;

struct phi_stored_kernel {
    double seconds_spent; /* on making values, by all the fits that share the kernel */
    phi_array matrix;
};

phi_status phi_machine_open_store(phi_machine *machine)
{
    phi_watch *watch = machine->training.problem->watch;
    machine->store = watch->setup;
    if (!machine->store) PHI_TRY(PHI_ARENA_NEW(&watch->kept, 1, &machine->store));
    watch->setup = machine->store;
    return PHI_OK;
}

void phi_machine_count_values(phi_machine *machine, int64_t rows, int64_t columns, double seconds)
{
    const double size = (double)machine->training.size;
    machine->store->seconds_spent += seconds;
    machine->report->passes += (double)rows * (double)columns / size / size;
}

void phi_machine_count_product(phi_machine *machine, int64_t scored, int64_t moved,
                               phi_type arithmetic)
{
    const double seconds = phi_product_price(&machine->training, scored, moved, arithmetic).seconds;
    phi_machine_count_values(machine, scored, moved, seconds);
    machine->seconds += seconds;
}

static bool storing_pays(const phi_machine *machine)
{
    const phi_training *training = &machine->training;
    const phi_problem *problem = training->problem;
    const int64_t size = training->size;
    phi_work reading = phi_algebra(PHI_OP_KERNEL_PRODUCT, PHI_F64, size, size, 1);
    reading.x.layout = PHI_ROW_MAJOR;
    const double read = phi_stored_price(problem->context, reading).seconds;
    const phi_price tile =
        phi_kernel_price(problem, PHI_OP_KERNEL_TILE, size, PHI_OWN_ROWS, 1, PHI_F64);
    const double bytes = phi_shape_bytes(reading.x) + phi_evaluator_bytes(size, 0) +
                         2 * (double)size * sizeof(int64_t) + tile.workspace;
    const phi_type steering = machine->steers_in_f32 ? PHI_F32 : PHI_F64;
    return phi_product_price(training, size, size, steering).seconds > dear_reads * read &&
           bytes <= (double)phi_memory_left(&problem->context->backend) / 2 &&
           machine->store->seconds_spent > tile.seconds + reads_to_store * read;
}

static phi_status store_matrix(phi_machine *machine)
{
    const phi_training *training = &machine->training;
    const phi_problem *problem = training->problem;
    phi_array *matrix = &machine->store->matrix;
    PHI_TRY(
        phi_arena_array(&problem->watch->kept, PHI_F64, training->size, training->size, matrix));
    bool abandoned = false;
    PHI_TRY(PHI_INTERRUPTIBLE(problem,
                              phi_kernel_tile(&training->evaluator, &training->points.rows,
                                              &training->points, true, *matrix),
                              &abandoned));
    if (abandoned) {
        *matrix = phi_no_array();
        return PHI_OK;
    }
    PHI_RUN(problem->context, fill_upper, *matrix, true);
    machine->report->passes++;
    return PHI_OK;
}

/* The points become the matrix's own rows. The block goes, to stay the newest in the arena. */
static phi_status use_matrix(phi_machine *machine)
{
    phi_training *training = &machine->training;
    phi_context *context = training->problem->context;
    const int64_t size = training->size;
    const phi_matrix matrix = phi_array_matrix(phi_transposed(machine->store->matrix));
    const phi_rows rows = phi_all_rows(&matrix);
    phi_machine_drop_block(machine);
    PHI_TRY(phi_evaluator_of_stored(context, size, 0, &training->evaluator));
    PHI_TRY(phi_points_new(&context->scratch, &rows, size, &training->points));
    machine->before_block = context->scratch.newest;
    for (int64_t i = 0; i < size; i++) training->points.places[i] = training->points.numbers[i] = i;
    return phi_points_commit(context, &training->points, size);
}

phi_status phi_machine_consider_storing(phi_machine *machine)
{
    if (machine->training.evaluator.kernel.kind == PHI_KERNEL_PRECOMPUTED) return PHI_OK;
    if (!machine->store->matrix.values && storing_pays(machine)) PHI_TRY(store_matrix(machine));
    return machine->store->matrix.values ? use_matrix(machine) : PHI_OK;
}
