// The live objects behind one kind of opaque handle.
#ifndef PHIRISK_EMULATOR_HANDLES_H
#define PHIRISK_EMULATOR_HANDLES_H

#include "calls.h"

#include <list>

namespace emulator
{

template <class Object>
class Handles
{
  public:
    Object *create()
    {
        counters.live_handles++;
        return &objects.emplace_back();
    }

    Object &find(const Object *handle)
    {
        return *locate(handle);
    }

    void destroy(const Object *handle)
    {
        objects.erase(locate(handle));
        counters.live_handles--;
    }

  private:
    std::list<Object> objects;

    typename std::list<Object>::iterator locate(const Object *handle)
    {
        for (auto object = objects.begin(); object != objects.end(); ++object)
            if (&*object == handle) return object;
        die("%s: the handle does not exist", current_function);
    }
};

} // namespace emulator

#endif
