#include "bindings.h"
#include "callbacks.h"

namespace sievegrad::python {
namespace {

class PythonCommunicator final : public distributed::Communicator {
 public:
  explicit PythonCommunicator(const py::object& object)
      : object_(shared_reference(object)),
        rank_(object.attr("rank").cast<int>()),
        size_(object.attr("size").cast<int>()) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::function<Tensor()> start_sum(const Tensor& own) override {
    const Relocked locked;
    return [wait = shared_reference(object_->attr("start_sum")(own))] {
      const Relocked waiting;
      return returned_tensor((*wait)(), "the result of start_sum");
    };
  }

  Tensor broadcast(const Tensor& bytes) override {
    const Relocked locked;
    return returned_tensor(object_->attr("broadcast")(bytes), "broadcast");
  }

  Tensor gather(const Tensor& bytes, const std::vector<Int>& counts) override {
    const Relocked locked;
    return returned_tensor(object_->attr("gather")(bytes, counts), "gather");
  }

 private:
  std::shared_ptr<py::object> object_;
  int rank_;
  int size_;
};

/// Those of a `distributed.Communicator`, by name.
py::object mpi_members() {
  const std::shared_ptr<distributed::Communicator> world = distributed::mpi_world();
  const auto start_sum = [=](X own) {
    return py::cpp_function([wait = world->start_sum(own)] { return wait(); }, releases_gil);
  };
  const auto gather = [=](X bytes, const std::vector<Int>& counts) {
    return world->gather(bytes, counts);
  };
  const auto broadcast = [=](X bytes) { return world->broadcast(bytes); };
  return py::dict("rank"_a = world->rank(), "size"_a = world->size(),
                  "start_sum"_a = py::cpp_function(start_sum, "own"_a),
                  "broadcast"_a = py::cpp_function(broadcast, "data"_a, releases_gil),
                  "gather"_a = py::cpp_function(gather, "data"_a, "counts"_a, releases_gil));
}

/// Its `backward` and `traffic`.
std::array<py::cpp_function, 2> data_parallel(const nn::NamedTensors& parameters,
                                              const nn::NamedTensors& buffers,
                                              const py::object& communicator, Int bucket_bytes) {
  wait_for_other_threads();
  const distributed::DataParallel parallel(parameters, buffers, communicator_from(communicator),
                                           {bucket_bytes});
  const auto backward = [parallel](MaybeTensor loss, double weight) {
    const Unlocked unlocked;
    return parallel.backward(loss, weight);
  };
  return {backward, [parallel] { return parallel.traffic(); }};
}

constexpr const char* launched_ranks_doc =
    R"doc(Tells how many processes an MPI launcher has started, without starting MPI.

Returns:
    The count in OMPI_COMM_WORLD_SIZE or PMI_SIZE, or 1 if neither is set.

Example:
    >>> sg.distributed.launched_ranks()  # Without mpirun.
    1)doc";

}  // namespace

std::shared_ptr<distributed::Communicator> communicator_from(const py::object& object) {
  if (object.is_none()) return nullptr;
  if (!py::isinstance(object, package_object("distributed", "Communicator")))
    throw py::type_error("the communicator must be a distributed.Communicator.");
  return std::make_shared<PythonCommunicator>(object);
}

void bind_distributed(Binder& b) {
  b.in("distributed").function("launched_ranks", distributed::launched_ranks, launched_ranks_doc);
  b.internal("_mpi_members", mpi_members);
  b.internal("_data_parallel", data_parallel);
  b.internal("_call_per_rank",
             [](const py::object& function, const py::tuple& arguments, const py::dict& keywords) {
               const PerRankRandomGuard per_rank;
               return py::object(function(*arguments, **keywords));
             });
  b.internal("_check_same",
             [](const py::object& given, const std::string& what, const std::string& value) {
               const auto communicator = communicator_from(given);
               if (!communicator) throw py::type_error("check_same: the communicator is None.");
               distributed::check_same(*communicator, what, value);
             });
}

}  // namespace sievegrad::python
